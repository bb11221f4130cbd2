#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "weft/base/range.h"
#include "weft/text/tokenizer/unicode.h"

namespace weft::tokenizer {

/// Valid UTF-8 that knows which bytes of the caller's text each of its characters came from.
class AlignedView {
 public:
  /// The caller's text itself, which needs no table.
  explicit AlignedView(std::string_view original) : text_(original) {}
  AlignedView(std::string_view text, const Range* origins) : text_(text), origins_(origins) {}

  std::string_view text() const { return text_; }
  int64_t size() const { return std::ssize(text_); }
  bool empty() const { return text_.empty(); }

  /// `bytes` must hold whole characters.
  AlignedView slice(Range bytes) const {
    AlignedView part(text_.substr(bytes.begin, bytes.size()),
                     origins_ ? origins_ + bytes.begin : nullptr);
    part.start_ = start_ + bytes.begin;
    return part;
  }

  /// Where the characters that `bytes` touches came from. It must not be empty.
  Range origin(Range bytes) const {
    if (origins_) return {origins_[bytes.begin].begin, origins_[bytes.end - 1].end};
    while (is_continuation(text_[bytes.begin])) --bytes.begin;
    while (bytes.end < size() && is_continuation(text_[bytes.end])) ++bytes.end;
    return {start_ + bytes.begin, start_ + bytes.end};
  }
  Range origin_at(int64_t byte) const { return origin({byte, byte + 1}); }

 private:
  std::string_view text_;
  const Range* origins_ = nullptr;  ///< one per byte
  int64_t start_ = 0;               ///< in the caller's text, where there is no table
};

/// Rewritten text, built from left to right.
class AlignedText {
 public:
  AlignedText() = default;
  explicit AlignedText(AlignedView unchanged) { append(unchanged); }

  /// Valid until the next change.
  AlignedView view() const { return {text_, origins_.data()}; }

  void append(std::string_view text, Range origin) {
    for (const char byte : text) {
      text_.push_back(byte);
      origins_.push_back(origin);
    }
  }

  void append(AlignedView unchanged) {
    text_ += unchanged.text();
    for (int64_t at = 0; at < unchanged.size(); ++at) origins_.push_back(unchanged.origin_at(at));
  }

  void reserve(size_t bytes) {
    text_.reserve(bytes);
    origins_.reserve(bytes);
  }

  void clear() {
    text_.clear();
    origins_.clear();
  }

 private:
  std::string text_;
  std::vector<Range> origins_;
};

}  // namespace weft::tokenizer
