#include "weft/settings/foreign_keys.h"

#include <ranges>

#include <fmt/ranges.h>

#include "weft/base/format.h"

namespace weft {
namespace {

/// Normalizes the spellings of an empty value, true and false.
std::string plain_word(const Json& value) {
  if (value.empty()) return "none";
  if (value.is_array() && value.size() == 1) return plain_word(value.front());
  if (!value.is_string()) return "something";
  const std::string word = lower_case(value.get<std::string>());
  if (word.empty() || is_among(word, "null [] {}")) return "none";
  if (is_among(word, "no off 0 0.0")) return "false";
  return is_among(word, "yes on 1") ? "true" : word;
}

bool is_neutral(const Entry& entry, const ForeignKeys& row) {
  const std::string word = plain_word(entry.value);
  return !row.neutral.empty() && (word == "none" || is_among(word, row.neutral));
}

/// With split_batches, transformers divides `per_device_train_batch_size` among the devices.
bool splits_batches(const Entry& entry) {
  return entry.key == "accelerator_config" && entry.value.is_object() &&
         plain_word(entry.value.value("split_batches", Json())) == "true";
}

const ForeignKeys* row_of(const Entry& entry, ForeignTable table) {
  const auto found =
      std::ranges::find_if(table, [&](const ForeignKeys& row) { return row.has(entry.key); });
  return found != table.end() ? &*found : nullptr;
}

bool is_refused(Verdict verdict, Command command) {
  return verdict == Verdict::lacking_for_all ||
         (verdict == Verdict::lacking && (command == Command::train || command == Command::plan));
}

}  // namespace

bool ForeignKeys::has(std::string_view key) const {
  return std::ranges::any_of(std::views::split(keys, ' '), [&](const auto& letters) {
    const std::string_view own(letters.begin(), letters.end());
    return own.ends_with('*') ? key.starts_with(own.substr(0, own.size() - 1)) : key == own;
  });
}

Names keys_in(ForeignTable table) {
  Names keys;
  for (const ForeignKeys& row : table) {
    for (const auto key : std::views::split(row.keys, ' ')) {
      if (key.back() != '*') keys.emplace_back(key.begin(), key.end());
    }
  }
  return keys;
}

std::optional<std::string> refusal_of(const Entry& entry, ForeignTable table, Command command) {
  if (command == Command::train && splits_batches(entry)) {
    return fmt::format(
        "{} has split_batches, which weft does not read.\nLeave it out, and give "
        "per_device_train_batch_size's value as total_batch_size.",
        entry.where);
  }
  const ForeignKeys* row = row_of(entry, table);
  if (row == nullptr || !is_refused(row->verdict, command) || is_neutral(entry, *row))
    return std::nullopt;
  return fmt::format("{} is {}, but {}.", entry.where, describe(entry.value), row->reason);
}

Names notes_on_foreign_keys(const std::vector<Entry>& entries, ForeignTable table,
                            Command command) {
  Names lines;
  for (const ForeignKeys& row : table) {
    Names keys;
    for (const Entry& entry : entries) {
      if (row_of(entry, table) == &row && !is_neutral(entry, row)) keys.push_back(entry.key);
    }
    if (keys.empty()) continue;
    const bool is_one = keys.size() == 1;
    if (row.verdict == Verdict::needless || row.verdict == Verdict::idle) {
      const char* verb = row.verdict == Verdict::idle
                             ? (is_one ? "has no effect" : "have no effect")
                             : (is_one ? "is not needed" : "are not needed");
      lines.push_back(fmt::format("{} {}: {}.", fmt::join(keys, ", "), verb, row.reason));
    } else {
      lines.push_back(fmt::format("weft {} does not use {}, which weft train refuses.",
                                  name_of(command), fmt::join(keys, ", ")));
    }
  }
  return lines;
}

}  // namespace weft
