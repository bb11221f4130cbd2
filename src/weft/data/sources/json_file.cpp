// Cuts JSON into rows without parsing it. JSON Lines are cut at line ends alone, so that a bad row
// never takes the next one with it.

#include "weft/base/format.h"
#include "weft/data/sources/encoding.h"
#include "weft/data/sources/formats.h"
#include "weft/data/sources/json_row.h"

namespace weft::sources {
namespace {

/// Files that were joined with `cat` have byte-order marks between their rows.
void skip_between_rows(Input& input, std::string_view separators) {
  do {
    input.skip_any_of(separators);
  } while (input.skip_prefix(byte_order_mark));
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

  Json parse(const RawRow& row) const override { return parse_json_row(row.bytes); }

  bool is_text() const override { return false; }

 private:
  Input input_;
};

struct Extent {
  size_t size = npos;              ///< npos if the value goes on past the text
  bool has_broken_string = false;  ///< then `size` reaches to the line end inside it
};

/// Of the value that `text` starts with. What is not JSON counts as a value of one word.
Extent measure_value(std::string_view text, bool is_all) {
  if (text.substr(0, 1).find_first_of("{[\"") == npos) {
    return {std::min(text.find_first_of(" \t\n,[]{", 1), is_all ? text.size() : npos)};
  }
  int64_t depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    switch (text[at]) {
      case '"': {
        const size_t quote = find_closing_quote(text, at + 1);
        const size_t line_end = text.substr(0, quote).find('\n', at);
        if (line_end != npos) return {line_end, true};
        if (quote == npos) return {};
        at = quote;
        break;
      }
      case '{':
      case '[': ++depth; break;
      case '}':
      case ']': --depth; break;
      default: continue;
    }
    if (depth == 0) return {at + 1};
  }
  return {};
}

/// The items of arrays, and values outside any array, however they are laid out in lines.
class JsonValues final : public RowSource {
 public:
  explicit JsonValues(Input input) : input_(std::move(input)) {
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
    return parse_json_row(row.bytes);
  }

  bool is_text() const override { return false; }

 private:
  void skip_to_value() {
    skip_between_rows(input_, " \t\n,");
    while (input_.skip_prefix(is_in_array_ ? "]" : "[")) {
      is_in_array_ = !is_in_array_;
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
  bool is_in_array_ = false;
  bool holds_texts_ = false;  ///< An array of strings, as the `datasets` library reads it.
};

bool has_a_row_on_each_line(std::string_view sample) {
  if (!sample.starts_with('{') && !sample.starts_with('[')) return true;
  const std::string_view first_line = trimmed(sample.substr(0, sample.find('\n')));
  const std::string_view later_lines = trimmed(sample.substr(first_line.size()));
  const Extent first = measure_value(first_line, true);
  if (sample.starts_with('[')) return first.size == first_line.size() && !later_lines.empty();
  if (first.size != npos) return trimmed(first_line.substr(first.size)).find_first_of(",{") != 0;
  // The first row goes on in the next line, or it is a bad row and the next line is another.
  return later_lines.empty() || (later_lines.starts_with('{') && !first_line.ends_with('['));
}

}  // namespace

std::unique_ptr<RowSource> open_json(Input input) {
  input = with_lf_line_ends(std::move(input));
  skip_between_rows(input, " \t\n");
  if (has_a_row_on_each_line(input.peek(sample_bytes))) {
    return std::make_unique<JsonLines>(std::move(input));
  }
  return std::make_unique<JsonValues>(std::move(input));
}

}  // namespace weft::sources
