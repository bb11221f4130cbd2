#include "weft/data/token_rows.h"

#include <cmath>

#include "weft/data/fields.h"

namespace weft {
namespace {

/// A column with a value for each token.
class Column {
 public:
  Column(const Json& value, std::string name, std::string_view items)
      : name_(std::move(name)),
        parsed_(value.is_array() ? Json() : as_list(value, name_, items)),
        values_((value.is_array() ? value : parsed_).get_ref<const Json::array_t&>()) {}

  int64_t size() const { return std::ssize(values_); }

  void check_size(int64_t tokens) const {
    if (size() == tokens) return;
    reject("\"{}\" is a list of {}; expected a list of {}, one for each token.", name_, size(),
           tokens);
  }

  bool is_set(int64_t index) const {
    const Json& value = values_[index];
    if (value == 0 || value == false) return false;
    if (value == 1 || value == true) return true;
    reject("\"{}\" holds {}; expected 0 or 1.", name_, describe(value));
  }

  /// Padding may lie on either side, but not inside.
  Range set_range() const {
    Range range;
    for (int64_t index = 0; index < size(); ++index) {
      if (!is_set(index)) continue;
      if (range.empty()) range = {index, index};
      if (range.end != index) {
        reject("\"{}\" has a 0 between 1s; only the ends may be padding.", name_);
      }
      ++range.end;
    }
    return range;
  }

  int64_t count(int64_t index) const {
    const Json& value = values_[index];
    const double number = value.is_number() ? value.get<double>() : NAN;
    if (number != std::floor(number) || number < 0 || number > INT32_MAX) {
      reject("\"{}\" holds {}; expected non-negative integers.", name_, describe(value));
    }
    return static_cast<int64_t>(number);
  }

  std::vector<int32_t> ids(Range range, int64_t vocabulary, bool are_labels) const {
    std::vector<int32_t> ids;
    ids.reserve(range.size());
    for (const Json& id : values_.subspan(range.begin, range.size())) {
      const double value = id.is_number() ? id.get<double>() : NAN;
      if (value != std::floor(value)) {
        reject("\"{}\" holds {}; expected token ids.", name_, describe(id));
      }
      const bool is_ignored = are_labels && value == no_target;
      if ((value < 0 || value >= vocabulary) && !is_ignored) {
        reject("\"{}\" holds the token id {}, outside the model's vocabulary of {} (0 to {}{}).",
               name_, id.dump(), vocabulary, vocabulary - 1,
               are_labels ? ", or -100 for no loss" : "");
      }
      ids.push_back(static_cast<int32_t>(value));
    }
    return ids;
  }

 private:
  std::string name_;
  Json parsed_;
  std::span<const Json> values_;
};

/// Where each of a packed row's sequences ends, counted from the start of `kept`.
std::vector<int64_t> sequence_ends(const Json& row, const RowShape& shape, Range kept,
                                   int64_t tokens) {
  std::vector<int64_t> ends;
  if (const Json* value = shape.find_filled(row, "seq_lengths")) {
    const std::string& name = shape.columns.at("seq_lengths");
    const Column lengths(*value, name, "lengths");
    int64_t total = 0;
    for (int64_t index = 0; index < lengths.size(); ++index) {
      ends.push_back(total += lengths.count(index));
    }
    if (total == kept.size()) return ends;
    if (total != tokens) {
      reject("\"{}\" adds up to {}; expected {}, the number of tokens.", name, total, kept.size());
    }
    // The lengths include the padding.
    for (int64_t& end : ends) end = std::clamp(end, kept.begin, kept.end) - kept.begin;
    return ends;
  }
  if (const Json* value = shape.find_filled(row, "position_ids")) {
    const Column positions(*value, shape.columns.at("position_ids"), "positions");
    positions.check_size(tokens);
    for (int64_t index = kept.begin + 1; index < kept.end; ++index) {
      if (positions.count(index) == 0) ends.push_back(index - kept.begin);
    }
  }
  ends.push_back(kept.size());
  return ends;
}

}  // namespace

EncodedRow read_token_row(const Json& row, const RowShape& shape, int64_t vocabulary,
                          LossScope scope) {
  const Column ids(shape.get(row, "input_ids"), shape.columns.at("input_ids"), "token ids");
  const auto with_column = [&](const char* name, const auto& use) {
    const Json* value = shape.find_filled(row, name);
    if (value == nullptr) return;
    const Column column(*value, shape.columns.at(name), "numbers, one for each token");
    column.check_size(ids.size());
    use(column);
  };
  Range kept{0, ids.size()};
  with_column("attention_mask", [&](const Column& mask) { kept = mask.set_range(); });
  EncodedExample encoded{ids.ids(kept, vocabulary, false)};
  with_column("labels",
              [&](const Column& labels) { encoded.labels = labels.ids(kept, vocabulary, true); });
  const auto apply = [&](const Column& mask) {
    if (encoded.labels.empty()) encoded.labels = encoded.ids;
    for (int64_t index = kept.begin; index < kept.end; ++index) {
      if (!mask.is_set(index)) encoded.labels[index - kept.begin] = no_target;
    }
  };
  with_column("loss_mask", apply);
  if (scope.completions_only) with_column("completion_mask", apply);
  if (scope.answers_only) with_column("assistant_masks", apply);

  EncodedRow sequences;
  int64_t begin = 0;
  for (const int64_t end : sequence_ends(row, shape, kept, ids.size())) {
    const auto part = [&](const std::vector<int32_t>& all) {
      return all.empty() ? all : std::vector(all.begin() + begin, all.begin() + end);
    };
    sequences.examples.push_back({part(encoded.ids), part(encoded.labels), encoded.labels.empty()});
    begin = end;
  }
  return sequences;
}

}  // namespace weft
