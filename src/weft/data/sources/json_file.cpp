// Splits JSON into rows without parsing it. JSON Lines are split only at line ends, so that a bad
// row never corrupts the next.

#include "weft/base/format.h"
#include "weft/data/sources/encoding.h"
#include "weft/data/sources/formats.h"
#include "weft/data/sources/json_layout.h"
#include "weft/data/sources/json_row.h"
#include "weft/data/sources/json_scan.h"

namespace weft::sources {
namespace {

/// Files that were joined with `cat` have byte-order marks between their rows.
void skip_between_rows(Input& input, std::string_view separators) {
  do {
    input.skip_any_of(separators);
  } while (input.skip_prefix(byte_order_mark));
}

/// A bare list of messages is a chat.
Json parse_row_or_chat(const std::string& json) {
  if (!is_list_of_messages(json)) return parse_json_row(json);
  Json messages = parse_json_value(json);
  const char* column = messages.front().contains("role") ? "messages" : "conversations";
  return {{column, std::move(messages)}};
}

class JsonLines final : public RowSource {
 public:
  explicit JsonLines(Input input) : input_(std::move(input)) {}

  std::optional<RawRow> next() override {
    skip_between_rows(input_, " \t\n");
    const std::string_view line = *input_.peek_row([](std::string_view text, bool is_all) {
      return std::min(text.find('\n'), is_all ? text.size() : npos);
    });
    if (line.empty()) return std::nullopt;
    RawRow row{input_.line(), padded_copy(trimmed(line))};
    input_.skip(line.size());
    return row;
  }

  Json parse(const RawRow& row) const override { return parse_row_or_chat(row.bytes); }

  bool is_text() const override { return false; }

 private:
  Input input_;
};

/// Messages with extra columns, such as a conversation id, are a table and not one chat.
bool starts_with_chat(std::string_view sample) {
  constexpr size_t role_and_content = 2;
  return is_list_of_messages(sample) && parts_of(first_part_of(sample)).size() == role_and_content;
}

/// The items of arrays, and values outside any array, however they are laid out in lines.
class JsonValues final : public RowSource {
 public:
  /// With `is_wrapped`, the input starts at an array inside an object, and the rows end with it.
  JsonValues(Input input, bool is_wrapped) : input_(std::move(input)), is_wrapped_(is_wrapped) {
    holds_chats_ = starts_with_chat(input_.peek(sample_bytes));
    skip_to_value();
    holds_texts_ = is_in_array_ && input_.peek(1) == "\"";
  }

  std::optional<RawRow> next() override {
    skip_to_value();
    if (input_.ahead().empty()) {
      if (is_in_array_) cut_short("the array's ] is missing");
      return std::nullopt;
    }
    Extent extent;
    const auto value = input_.peek_row([&](std::string_view text, bool is_all) {
      extent = measure_value(text, is_all);
      return extent.size;
    });
    if (!value) cut_short("the row that starts here is never closed");
    if (extent.has_broken_string) {
      reject(
          "{}, line {}: not valid JSON: the line ends inside a string.\n"
          "Write a line break as \\n and a quote as \\\", or add the closing quote.",
          input_.name(), input_.line() + count_line_ends(*value));
    }
    RawRow row{input_.line(), padded_copy(*value)};
    input_.skip(value->size());
    return row;
  }

  Json parse(const RawRow& row) const override {
    if (holds_texts_ && row.bytes.starts_with('"')) return {{"text", parse_json_value(row.bytes)}};
    return parse_row_or_chat(row.bytes);
  }

  bool is_text() const override { return false; }

 private:
  void skip_to_value() {
    skip_between_rows(input_, " \t\n,");
    while (!holds_chats_ && input_.skip_prefix(is_in_array_ ? "]" : "[")) {
      is_in_array_ = !is_in_array_;
      if (is_wrapped_ && !is_in_array_) skip_rest_of_wrapper(input_);
      skip_between_rows(input_, " \t\n,");
    }
  }

  [[noreturn]] void cut_short(std::string_view cause) const {
    reject(
        "{}, line {}: not valid JSON: {}.\n"
        "If the file is cut short, copy it again; otherwise add the missing bracket.",
        input_.name(), input_.line(), cause);
  }

  Input input_;
  bool is_wrapped_;
  bool is_in_array_ = false;
  bool holds_chats_ = false;  ///< Each array is then one row.
  bool holds_texts_ = false;  ///< An array of strings, as the `datasets` library reads it.
};

bool has_a_row_on_each_line(std::string_view sample) {
  if (!sample.starts_with('{') && !sample.starts_with('[')) return true;
  const std::string_view first_line = trimmed(sample.substr(0, sample.find('\n')));
  const std::string_view later_lines = trimmed(sample.substr(first_line.size()));
  const Extent first = measure_value(first_line, true);
  if (sample.starts_with('[')) return first.size == first_line.size() && !later_lines.empty();
  if (first.size != npos) return trimmed(first_line.substr(first.size)).find_first_of(",{") != 0;
  // Either the first row continues on the next line, or it is a bad row and the next line is a row.
  return later_lines.empty() || (later_lines.starts_with('{') && !first_line.ends_with('['));
}

}  // namespace

std::unique_ptr<RowSource> open_json(Input input) {
  input = with_lf_line_ends(std::move(input));
  skip_between_rows(input, " \t\n");
  if (std::unique_ptr<RowSource> table = open_json_table(input)) return table;
  const bool is_wrapped = skip_to_wrapped_rows(input);
  if (!is_wrapped && has_a_row_on_each_line(input.peek(sample_bytes))) {
    return std::make_unique<JsonLines>(std::move(input));
  }
  return std::make_unique<JsonValues>(std::move(input), is_wrapped);
}

}  // namespace weft::sources
