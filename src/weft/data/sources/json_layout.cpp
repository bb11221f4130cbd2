#include "weft/data/sources/json_layout.h"

#include <array>

#include "weft/data/sources/file_kind.h"
#include "weft/data/sources/formats.h"
#include "weft/data/sources/json_row.h"
#include "weft/data/sources/json_scan.h"

namespace weft::sources {
namespace {

using Parts = std::vector<JsonPart>;

constexpr auto usual_list_names = std::to_array<std::string_view>(
    {"data", "rows", "records", "examples", "samples", "items", "instances", "dataset", "train"});

/// If the whole file is one object, returns it, or its start if it exceeds `largest_row`. Otherwise
/// empty.
std::string_view only_object(Input& input) {
  if (input.peek(1) != "{") return {};
  for (size_t wanted = sample_bytes;; wanted = std::min(4 * wanted, largest_row + 1)) {
    const std::string_view text = input.peek(wanted);
    const bool is_all = text.size() < wanted;
    const size_t size = measure_value(text, is_all).size;
    if (size != npos && !trimmed(text.substr(size)).empty()) return {};
    if (is_all || wanted > largest_row) return text.substr(0, size);
  }
}

bool has_usual_key(const Parts& members) {
  return std::ranges::any_of(members, is_usual_column, &JsonPart::key);
}

bool all_start_with(const Parts& parts, char bracket) {
  return !parts.empty() && std::ranges::all_of(parts, [&](const JsonPart& part) {
    return part.value.starts_with(bracket);
  });
}

bool has_numbers_for_keys(const Parts& members) {
  return !members.empty() && std::ranges::all_of(members, [](const JsonPart& member) {
    return !member.key.empty() && member.key.find_first_not_of("0123456789") == npos;
  });
}

std::string_view value_of(const Parts& members, std::string_view key) {
  const auto found = std::ranges::find(members, key, &JsonPart::key);
  return found == members.end() ? "" : found->value;
}

enum class Orient { columns, index, split };

/// Nullopt for a single row, whose values may also all be objects or lists (messages or tokens).
std::optional<Orient> orient_of(const Parts& members) {
  if (all_start_with(members, '{')) {
    const Parts inner = parts_of(members.front().value, most_columns);
    if (has_numbers_for_keys(inner)) return Orient::columns;
    if (has_numbers_for_keys(members)) return Orient::index;
    if (!has_usual_key(members)) {
      return members.size() > 1 && has_usual_key(inner) ? std::optional(Orient::index)
                                                        : std::nullopt;
    }
    const bool is_message =
        !value_of(inner, "content").empty() || !value_of(inner, "value").empty();
    return is_message ? std::nullopt : std::optional(Orient::columns);
  }
  if (!all_start_with(members, '[')) return std::nullopt;
  if (first_part_of(value_of(members, "columns")).starts_with('"') &&
      first_part_of(value_of(members, "data")).starts_with('[')) {
    return Orient::split;
  }
  bool has_cells = false;
  for (const auto& [key, list] : members) {
    const std::string_view first = first_part_of(list);
    const bool is_cell = first.starts_with('"') || first.starts_with('[');
    if (!is_cell && (is_usual_column(key) || first.starts_with('{'))) return std::nullopt;
    if (!is_usual_column(key) && members.size() == 1 && is_list_of_messages(first))
      return std::nullopt;
    has_cells |= is_cell;
  }
  return has_cells ? std::optional(Orient::columns) : std::nullopt;
}

class JsonTable final : public RowSource {
 public:
  JsonTable(std::string_view text, Orient orient, std::string name)
      : text_(text), name_(std::move(name)) {
    Parts members = parts_of(text_);
    if (orient == Orient::index) {
      rows_ = std::move(members);
    } else if (orient == Orient::split) {
      for (const JsonPart& column : parts_of(value_of(members, "columns"))) {
        const bool is_quoted = column.value.starts_with('"');
        names_.push_back(is_quoted ? column.value.substr(1, column.value.size() - 2)
                                   : column.value);
      }
      rows_ = parts_of(value_of(members, "data"));
    } else {
      for (const JsonPart& column : members) add_column(column);
    }
  }

  std::optional<RawRow> next() override {
    if (row_ == (columns_.empty() ? rows_ : columns_.front()).size()) return std::nullopt;
    const size_t row = row_++;
    const auto place = static_cast<int64_t>(row_);
    if (names_.empty()) return RawRow{place, padded_copy(rows_[row].value)};
    Parts cells = columns_.empty() ? parts_of(rows_[row].value) : Parts();
    for (const Parts& column : columns_) cells.push_back(column[row]);
    if (cells.size() != names_.size()) {
      reject("{}, row {}: it has {}, and \"columns\" has {}.\nSave the table again.", name_, place,
             counted(std::ssize(cells), "cell"), names_.size());
    }
    std::string json;
    for (size_t index = 0; index < cells.size(); ++index) {
      json += fmt::format("{}\"{}\":{}", index == 0 ? '{' : ',', names_[index], cells[index].value);
    }
    return RawRow{place, padded_copy(json + '}')};
  }

  Json parse(const RawRow& row) const override { return parse_json_row(row.bytes); }

  bool is_text() const override { return false; }

  std::string_view unit() const override { return "row"; }

 private:
  void add_column(const JsonPart& column) {
    names_.push_back(column.key);
    columns_.push_back(parts_of(column.value));
    if (std::ranges::equal(columns_.back(), columns_.front(), {}, &JsonPart::key, &JsonPart::key)) {
      return;
    }
    reject("{}: the columns {} and {} do not have the same rows.\nWrite one object for each row.",
           name_, excerpt(names_.front()), excerpt(column.key));
  }

  std::string text_;  ///< All the string views point into this.
  std::string name_;
  std::vector<std::string_view> names_;
  std::vector<Parts> columns_;
  Parts rows_;  ///< unless it is stored by columns
  size_t row_ = 0;
};

bool is_list_of_rows(const JsonPart& member, bool is_alone) {
  if (!member.value.starts_with('[') || is_list_of_messages(member.value)) return false;
  if (member.key == "segments") return false;  // the parts of one of axolotl's rows
  const std::string_view first = first_part_of(member.value);
  if (is_list_of_messages(first)) return true;
  const Parts columns = parts_of(first, most_columns);
  const auto has = [&](std::string_view key) { return !value_of(columns, key).empty(); };
  if (has("messages") || has("conversations")) return true;
  if (is_usual_column(member.key) || has("role") || has("from")) return false;
  if (has_usual_key(columns)) return true;
  const bool is_named = std::ranges::count(usual_list_names, member.key) > 0;
  return first.starts_with('{') && (is_named || is_alone);
}

[[noreturn]] void refuse_second_list(const Input& input, std::string_view key) {
  reject(
      "{} has more than one list of rows; another is {}.\n"
      "Save each list as a file of its own, such as train.json and test.json.",
      input.name(), excerpt(key));
}

}  // namespace

std::unique_ptr<RowSource> open_json_table(Input& input) {
  const std::string_view text = only_object(input);
  const std::optional<Orient> orient = orient_of(parts_of(text, most_columns));
  if (!orient) return nullptr;
  if (text.size() > largest_row) {
    reject(
        "{} is a table in one JSON object, and larger than the limit for those, {}.\n"
        "Write it as JSON Lines: in pandas, to_json(path, orient=\"records\", lines=True).",
        input.name(), format_bytes(largest_row));
  }
  check_json_syntax(text, input.name());
  return std::make_unique<JsonTable>(text, *orient, input.name());
}

bool skip_to_wrapped_rows(Input& input) {
  const std::string_view text = only_object(input);
  const Parts members = parts_of(text, most_columns);
  const JsonPart* rows = nullptr;
  const JsonPart* more = nullptr;
  for (const JsonPart& member : members) {
    if (is_list_of_rows(member, members.size() == 1)) {
      (rows == nullptr ? rows : more) = &member;
    } else if (is_usual_column(member.key)) {
      return false;
    }
  }
  if (rows == nullptr) return false;
  if (more != nullptr) refuse_second_list(input, more->key);
  // Detect a second list, such as "test" next to "train", even if its columns have unusual names.
  const Parts columns = parts_of(first_part_of(rows->value), 1);
  for (const JsonPart& member : members) {
    const Parts others = parts_of(first_part_of(member.value), 1);
    if (&member != rows && member.value.starts_with('[') && !others.empty() &&
        std::ranges::equal(columns, others, {}, &JsonPart::key, &JsonPart::key)) {
      refuse_second_list(input, member.key);
    }
  }
  input.skip(rows->value.data() - text.data());
  return true;
}

void skip_rest_of_wrapper(Input& input) {
  input.skip_any_of(" \t\n,");
  const std::string_view after = input.peek(largest_row);
  const std::string rest = '{' + std::string(after);
  for (const JsonPart& member : parts_of(rest, most_columns)) {
    if (is_list_of_rows(member, /*is_alone=*/member.key == "test" || member.key == "validation")) {
      refuse_second_list(input, member.key);
    }
  }
  if (measure_value(rest, /*is_all=*/true).size != trimmed(rest).size() ||
      after.size() == largest_row) {
    reject(
        "{}, line {}: not valid JSON: after the list of rows, the file does not end with its "
        "object.\nIf it is cut short, copy it again.",
        input.name(), input.line());
  }
  input.skip(after.size());
}

}  // namespace weft::sources
