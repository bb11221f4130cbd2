#include "weft/tokenizer/field.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/tokenizer/unicode.h"

namespace weft::tokenizer {
namespace {

/// Pre-tokenizer steps call each other recursively, so their number needs a limit.
constexpr size_t most_steps = 100;

std::string place_of_member(const std::string& place, std::string_view key) {
  constexpr size_t longest_key = 60;
  const char separator = place.ends_with(':') ? ' ' : '.';
  return place + separator + (key.size() > longest_key ? excerpt(key) : std::string(key));
}

}  // namespace

Field::Field(const Json& root, const Path& file) : value_(&root), place_(file.string() + ":") {}

Field::Field(const Json* value, std::string place, std::string_view key)
    : value_(value), place_(std::move(place)), key_(key) {}

Field Field::operator[](std::string_view key) const {
  const Json* member = nullptr;
  if (*this) {
    expect(is_object(), "an object");
    if (const auto found = value_->find(key); found != value_->end()) member = &*found;
  }
  return {member, place_of_member(place_, key), key};
}

Field::operator bool() const { return value_ != nullptr && !value_->is_null(); }

bool Field::is_text() const { return value_ != nullptr && value_->is_string(); }

bool Field::is_object() const { return value_ != nullptr && value_->is_object(); }

bool Field::is_list() const { return value_ != nullptr && value_->is_array(); }

const std::string& Field::text() const {
  expect(is_text(), "a string");
  return value_->get_ref<const std::string&>();
}

std::string Field::text_or(std::string_view fallback) const {
  return *this ? text() : std::string(fallback);
}

const std::string& Field::character() const {
  expect(!text().empty() && character_at(text(), 0).size == std::ssize(text()), "one character");
  return text();
}

std::string_view Field::one_of(std::initializer_list<std::string_view> names) const {
  if (std::ranges::find(names, text()) == names.end()) {
    unsupported(fmt::format("{}", fmt::join(names.begin(), names.end(), ", ")));
  }
  return text();
}

bool Field::flag_or(bool fallback) const {
  if (!*this) return fallback;
  expect(value_->is_boolean(), "true or false");
  return value_->get<bool>();
}

double Field::number() const {
  expect(*this && value_->is_number(), "a number");
  return value_->get<double>();
}

int32_t Field::whole_number() const {
  expect(*this && value_->is_number_unsigned() && number() <= largest_id,
         fmt::format("a whole number from 0 to {}", largest_id));
  return value_->get<int32_t>();
}

std::vector<Field> Field::items() const {
  expect(is_list(), "a list");
  std::vector<Field> items;
  for (const Json& item : *value_) {
    items.push_back({&item, fmt::format("{}[{}]", place_, items.size()), ""});
  }
  return items;
}

std::vector<Field> Field::members() const {
  expect(is_object(), "an object");
  std::vector<Field> members;
  for (const auto& [key, member] : value_->get_ref<const Json::object_t&>()) {
    members.push_back({&member, place_of_member(place_, key), key});
  }
  return members;
}

std::vector<Field> Field::steps(std::string_view list_key) const {
  if (!*this) return {};
  if ((*this)["type"].text() != "Sequence") return {*this};
  std::vector<Field> steps;
  for (const Field& item : (*this)[list_key].items()) {
    for (Field& step : item.steps(list_key)) steps.push_back(std::move(step));
    if (steps.size() > most_steps) refuse(fmt::format("has more than {} steps", most_steps));
  }
  return steps;
}

void Field::expect(bool holds, std::string_view expected) const {
  if (holds) return;
  refuse(fmt::format("is {}; expected {}", value_ ? describe(*value_) : "missing", expected));
}

void Field::refuse(std::string_view problem) const {
  reject_damaged(fmt::format("{} {}", place_, problem));
}

void Field::unsupported(std::string_view supported) const {
  reject(
      "{} is {}, and weft supports only {}.\n"
      "Tokenize the data with transformers, and give it as rows of \"input_ids\".",
      place_, describe(*value_), supported);
}

void reject_damaged(std::string_view problem) {
  reject("{}.\nDownload the file again, or save the tokenizer again with transformers.", problem);
}

}  // namespace weft::tokenizer
