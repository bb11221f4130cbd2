#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "weft/base/files.h"
#include "weft/data/sources/limits.h"

namespace weft::sources {

constexpr size_t npos = std::string_view::npos;

class ByteStream {
 public:
  virtual ~ByteStream() = default;

  /// Reads into the start of `bytes`, which must be a large block. Returns 0 only at the end.
  virtual size_t read(std::span<char> bytes) = 0;
};

/// Reads a stream once, from start to end, so that pipes work as well as files. A returned view is
/// valid until the next look-ahead.
class Input {
 public:
  /// `name` identifies the file in messages.
  Input(std::unique_ptr<ByteStream> stream, std::string name)
      : stream_(std::move(stream)), name_(std::move(name)) {}

  static Input open(const Path& path, const std::string& name);

  /// Wraps the rest of this input in a `Filter`, which is a ByteStream.
  template <typename Filter, typename... Options>
  Input through(Options... options) && {
    std::string name = name_;
    return {std::make_unique<Filter>(std::move(*this), options...), std::move(name)};
  }

  const std::string& name() const { return name_; }

  /// The line number of the next byte, from 1.
  int64_t line() const { return line_; }

  /// At least `count` bytes, or all that are left.
  std::string_view ahead(size_t count = 1) {
    if (end_ - begin_ < count && !has_ended_) fill(count);
    return {buffer_.get() + begin_, end_ - begin_};
  }

  /// Exactly `count` bytes, or all that are left.
  std::string_view peek(size_t count) { return ahead(count).substr(0, count); }

  void skip(size_t count);

  /// Skips `prefix` if it comes next.
  bool skip_prefix(std::string_view prefix);

  /// Skips any run of these bytes.
  void skip_any_of(std::string_view bytes);

  /// Like `ByteStream::read`. Avoids a copy when nothing is buffered. Does not count lines.
  size_t read(std::span<char> bytes);

  /// Returns the next row without consuming it. `measure(text, is_all)` returns the row's size, or
  /// npos if the row continues past `text`. `is_all` is true if `text` reaches the end of the
  /// input. Returns nullopt if the input ends inside the row.
  template <typename Measure>
  std::optional<std::string_view> peek_row(const Measure& measure) {
    for (size_t wanted = 1;;) {
      const std::string_view text = ahead(wanted);
      const size_t size = measure(text, has_ended_);
      if (std::min(size, text.size()) > largest_row) row_too_large(name_, "line", line_);
      if (size != npos) return text.substr(0, size);
      if (has_ended_) return std::nullopt;
      wanted = std::min(2 * text.size(), largest_row) + 1;
    }
  }

 private:
  void fill(size_t count);

  std::unique_ptr<ByteStream> stream_;
  std::string name_;
  std::unique_ptr<char[]> buffer_;
  size_t capacity_ = 0;
  size_t begin_ = 0;
  size_t end_ = 0;
  bool has_ended_ = false;
  int64_t line_ = 1;
};

int64_t count_line_ends(std::string_view text);

}  // namespace weft::sources
