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

  /// Fills the start of `bytes`, which is a block of many. Returns 0 only at the end.
  virtual size_t read(std::span<char> bytes) = 0;
};

/// Reads a stream once, from start to end, so that a pipe is as good as a file. A view that it
/// returns lasts until it next looks ahead.
class Input {
 public:
  /// `name` stands for the file in messages.
  Input(std::unique_ptr<ByteStream> stream, std::string name)
      : stream_(std::move(stream)), name_(std::move(name)) {}

  static Input open(const Path& path, const std::string& name);

  /// What a `Filter`, which is a ByteStream, makes of the rest of this input.
  template <typename Filter, typename... Options>
  Input through(Options... options) && {
    std::string name = name_;
    return {std::make_unique<Filter>(std::move(*this), options...), std::move(name)};
  }

  const std::string& name() const { return name_; }

  /// That of the next byte, from 1.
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

  /// As ByteStream's, and with no copy where nothing is buffered. It counts no lines.
  size_t read(std::span<char> bytes);

  /// The row that comes next, without skipping it. `measure(text, is_all)` gives its size, or npos
  /// if it goes on past `text`. Nothing if it goes on past the end.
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
