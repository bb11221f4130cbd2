#include "weft/data/marks.h"

#include <algorithm>
#include <cmath>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/data/fields.h"

namespace weft {
namespace {

/// The keys used by OpenAI, XTuner, ms-swift, axolotl, Tinker and slime. False or 0 means no loss.
constexpr std::array learn_marks{"weight",   "loss",      "loss_scale", "loss_weight",   "train",
                                 "training", "trainable", "loss_mask",  "step_loss_mask"};

/// `mask` has opposite meanings in different tools. The other keys mark spans within a message.
constexpr std::array unclear_marks{"mask", "train_detail", "training_detail"};

/// Also accepts strings such as "true" and "0", as found in table cells.
std::optional<bool> as_flag(const Json& value) {
  if (value.is_boolean()) return value.get<bool>();
  if (value == 0 || value == 1) return value == 1;
  if (!value.is_string()) return std::nullopt;
  const auto is = [&](const char* word) {
    return equals_ignoring_case(value.get_ref<const std::string&>(), word);
  };
  if (is("true") || is("1") || is("1.0")) return true;
  if (is("false") || is("0") || is("0.0")) return false;
  return std::nullopt;
}

bool read_flag(const Json& value, std::string_view key) {
  const std::optional<bool> flag = as_flag(value);
  if (!flag) reject("\"{}\" is {}; expected 0 or 1.", key, describe(value));
  return *flag;
}

}  // namespace

bool is_true_or_false(const Json& value) {
  return value.is_boolean() ||
         (value.is_string() && as_flag(value) &&
          value.get_ref<const std::string&>().find_first_of("01") == std::string::npos);
}

bool read_rating(const Json& row, const RowShape& shape) {
  const Json& label = shape.get(row, "label");
  if (const std::optional<bool> flag = as_flag(label)) return *flag;
  reject("\"{}\" is {}; expected true for a good answer, or false for a bad one.",
         shape.columns.at("label"), describe(label));
}

Json read_class(const Json& row, const RowShape& shape) {
  Json label = shape.get(row, "label");
  if (label.is_boolean()) return label.get<bool>() ? 1 : 0;
  if (label.is_string()) {
    const std::string text(trimmed(label.get_ref<const std::string&>()));
    const bool may_be_number = text.find_first_not_of("0123456789+-.eE") == std::string::npos;
    label = may_be_number && Json::accept(text) ? Json::parse(text) : Json(text);
  }
  if (label.is_structured() || is_blank_text(label)) {
    reject("\"{}\" is {}; expected one class's name or number, or a number to predict.",
           shape.columns.at("label"), describe(label));
  }
  const double number = label.is_number_float() ? label.get<double>() : 0.5;
  return number == std::trunc(number) && std::abs(number) < 0x1p53 ? Json(std::llround(number))
                                                                   : label;
}

void read_loss_marks(Json& message) {
  bool is_learnt = true;
  for (const auto& [key, value] : message.get_ref<const Json::object_t&>()) {
    const auto is_key = [&](const char* word) { return equals_ignoring_case(key, word); };
    if (std::ranges::any_of(learn_marks, is_key)) is_learnt &= read_flag(value, key);
    if (is_key("masked")) is_learnt &= !read_flag(value, key);  // torchtune's
    if (is_key("label") && is_true_or_false(value)) is_learnt &= read_flag(value, key);
    if (std::ranges::any_of(unclear_marks, is_key) && !(value.is_array() && value.empty())) {
      reject(
          "\"{}\" selects what to train on in a way that weft does not support. Give the message a "
          "\"weight\" of 0 or 1 instead.",
          key);
    }
  }
  message.erase("weight");
  if (!is_learnt) message["weight"] = 0;
}

void refuse_marked_part(const Json& part) {
  if (!part.is_object()) return;
  Json marks = part;
  read_loss_marks(marks);
  if (!marks.contains("weight")) return;
  reject(
      "a part of \"content\" is excluded from the loss, but weft can mask only whole messages. "
      "Make that part a message of its own, or remove the mark.");
}

bool may_be_rating(const Json& label) {
  return label.is_null() || is_blank_text(label) || as_flag(label).has_value();
}

void refuse_bad_answer(const Json& row, const RowShape& shape) {
  const Json* label = shape.find(row, "label");
  if (label == nullptr || as_flag(*label) != false) return;
  reject(
      "\"{}\" is {}, which marks the answer as bad, and SFT would learn it as a good one.\nPass "
      "--objective kto to learn from both kinds, or --on_bad_row skip to learn only the good "
      "answers, or add label= to --columns if the column "
      "means something else.",
      shape.columns.at("label"), describe(*label));
}

}  // namespace weft
