#include <map>
#include <mutex>

#include "weft/base/error.h"
#include "weft/data/sources/encoding.h"
#include "weft/data/sources/formats.h"
#include "weft/data/sources/json_row.h"
#include "weft/tokenizer/unicode.h"

namespace weft::sources {
namespace {

constexpr size_t part_bytes = 1 << 20;

/// The size of the blank line at the start of `text`, with its line end; npos if there is none.
size_t blank_line_size(std::string_view text, bool is_all) {
  const size_t end = text.find_first_not_of(" \t");
  if (end == npos) return is_all ? text.size() : npos;
  return text[end] == '\n' ? end + 1 : npos;
}

size_t first_part_size(std::string_view text) {
  if (const size_t line_end = text.rfind('\n', part_bytes - 1); line_end != npos) {
    return line_end + 1;
  }
  size_t size = part_bytes;
  while (size > part_bytes - 3 && tokenizer::is_continuation(text[size])) --size;
  return size;
}

bool is_plain_text(std::string_view bytes) { return is_utf8(bytes) && bytes.find('\0') == npos; }

int64_t line_of_fault(int64_t first_line, std::string_view bytes) {
  const size_t fault = is_utf8(bytes) ? bytes.find('\0') : find_stray_byte(bytes);
  return first_line + count_line_ends(bytes.substr(0, fault));
}

class TextFile final : public RowSource {
 public:
  TextFile(Input input, const std::string& sample_by)
      : input_(std::move(input)),
        is_document_(sample_by == "document"),
        is_by_line_(sample_by == "line") {}

  std::optional<RawRow> next() override {
    const bool is_first_part = !continues_;
    if (is_first_part) {
      if (!is_document_) skip_blank_lines();
      line_ = input_.line();
    }
    const std::string_view text = input_.peek(window_bytes);
    if (text.empty()) return std::nullopt;
    const size_t size = size_of_rest(text);
    continues_ = size > part_bytes;
    RawRow row{line_, std::string(text.substr(0, continues_ ? first_part_size(text) : size)),
               continues_};
    if ((continues_ || !is_first_part) && !is_plain_text(row.bytes)) {
      const std::scoped_lock lock(mutex_);
      bad_lines_.try_emplace(line_, line_of_fault(input_.line(), row.bytes));
    }
    input_.skip(row.bytes.size());
    return row;
  }

  Json parse(const RawRow& row) const override {
    if (is_plain_text(row.bytes)) {
      Json columns = Json::object();
      columns["text"] = row.bytes;
      return columns;
    }
    const std::scoped_lock lock(mutex_);
    const auto noted = bad_lines_.find(row.line);
    const int64_t line =
        noted != bad_lines_.end() ? noted->second : line_of_fault(row.line, row.bytes);
    const std::string what =
        line == row.line ? "the text" : fmt::format("the text on line {}", line);
    if (!is_utf8(row.bytes)) not_utf8(what, row.bytes);
    reject("{} has a NUL byte, so it is binary, or partly UTF-16.\nSave the file as UTF-8.", what);
  }

  bool is_text() const override { return true; }

 private:
  /// The second half of the window shows whether a line that starts in the first half is blank.
  static constexpr size_t window_bytes = 2 * part_bytes;

  void skip_blank_lines() {
    while (true) {
      const std::string_view text = input_.peek(window_bytes);
      const size_t size = blank_line_size(text, text.size() < window_bytes);
      if (size == npos || size == 0) return;
      input_.skip(size);
    }
  }

  /// The remaining size of the current row. Any result above `part_bytes` means only "longer".
  size_t size_of_rest(std::string_view text) const {
    if (is_document_) return text.size();
    const bool is_all = text.size() < window_bytes;
    for (size_t end = text.find('\n'); end <= part_bytes; end = text.find('\n', end + 1)) {
      if (is_by_line_ || blank_line_size(text.substr(end + 1), is_all) != npos) return end;
    }
    return text.size();
  }

  Input input_;
  bool is_document_;
  bool is_by_line_;
  int64_t line_ = 1;
  bool continues_ = false;

  /// Maps a long text's starting line to the line of its first invalid byte, since parts do not
  /// carry their own line numbers.
  std::map<int64_t, int64_t> bad_lines_;
  mutable std::mutex mutex_;
};

}  // namespace

std::unique_ptr<RowSource> open_text(Input input, const std::string& sample_by) {
  return std::make_unique<TextFile>(with_lf_line_ends(std::move(input)), sample_by);
}

}  // namespace weft::sources
