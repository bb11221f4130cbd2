#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "weft/base/range.h"
#include "weft/tokenizer/unicode.h"

namespace weft::tokenizer {

/// A view of valid UTF-8 that maps each character back to its byte offsets in the original text.
class AlignedView {
 public:
  /// A view of the original text itself, which needs no offset table.
  explicit AlignedView(std::string_view original) : text_(original) {}

  /// A view of the original text, for when no offsets are needed. `origin` then tells only whether
  /// a range begins at offset 0, which is all that the ids depend on.
  static AlignedView untracked(std::string_view original) {
    return {original, nullptr, original.empty() ? 0 : -character_at(original, 0).size, false};
  }

  std::string_view text() const { return text_; }
  int64_t size() const { return std::ssize(text_); }
  bool empty() const { return text_.empty(); }

  /// `bytes` must hold whole characters.
  AlignedView slice(Range bytes) const {
    return {text_.substr(bytes.begin, bytes.size()), origins_ ? origins_ + bytes.begin : nullptr,
            start_ + bytes.begin, tracked_};
  }

  /// The original offsets of the characters that `bytes` touches. `bytes` must not be empty.
  Range origin(Range bytes) const {
    if (!tracked_) return start_ + bytes.begin < 0 ? Range{0, 1} : Range{1, 2};
    if (origins_) return {origins_[bytes.begin].begin, origins_[bytes.end - 1].end};
    while (is_continuation(text_[bytes.begin])) --bytes.begin;
    while (bytes.end < size() && is_continuation(text_[bytes.end])) ++bytes.end;
    return {start_ + bytes.begin, start_ + bytes.end};
  }
  Range origin_at(int64_t byte) const { return origin({byte, byte + 1}); }

 private:
  friend class AlignedText;

  AlignedView(std::string_view text, const Range* origins, int64_t start, bool tracked)
      : text_(text), origins_(origins), start_(start), tracked_(tracked) {}

  std::string_view text_;
  const Range* origins_ = nullptr;  ///< one per byte
  /// Without an offset table, the view's offset in the original text. If untracked, it is minus the
  /// number of bytes that came from the original's first character.
  int64_t start_ = 0;
  bool tracked_ = true;
};

/// The maximum size of a text after rewriting. Real tokenizers stay far below it.
inline size_t growth_limit(size_t size) { return 32 * size + 256; }

[[noreturn]] void reject_growth();

/// Rewritten text, built from left to right.
class AlignedText {
 public:
  AlignedText() = default;

  /// An empty text, ready to take the rewritten `source`. Exceeding `limit` throws an InputError.
  explicit AlignedText(AlignedView source, size_t limit = SIZE_MAX)
      : tracked_(source.tracked_), limit_(limit) {
    const int64_t expected = source.size() + source.size() / 2 + 3;
    text_.reserve(expected);
    if (tracked_) origins_.reserve(expected);
  }

  /// Valid until the next change.
  AlignedView view() const {
    return {text_, tracked_ ? origins_.data() : nullptr, -head_, tracked_};
  }

  void append(std::string_view text, Range origin) {
    grow(text);
    if (tracked_) {
      origins_.resize(text_.size(), origin);
    } else if (origin.begin == 0) {
      head_ = std::ssize(text_);
    }
  }

  void append(AlignedView unchanged) {
    const int64_t size = unchanged.size();
    if (!tracked_) {
      if (unchanged.start_ < 0) head_ = std::ssize(text_) + std::min(size, -unchanged.start_);
    } else if (unchanged.origins_) {
      origins_.insert(origins_.end(), unchanged.origins_, unchanged.origins_ + size);
    } else {
      for (int64_t at = 0; at < size; ++at) origins_.push_back(unchanged.origin_at(at));
    }
    grow(unchanged.text());
  }

  /// Extends the first character's origin back to `begin`, to cover text that was dropped before
  /// it.
  void stretch_start(int64_t begin) {
    const int size = text_.empty() ? 0 : character_at(text_, 0).size;
    for (int at = 0; tracked_ && at < size; ++at) origins_[at].begin = begin;
    if (!tracked_ && begin == 0) head_ = std::max<int64_t>(head_, size);
  }

 private:
  void grow(std::string_view text) {
    text_ += text;
    if (text_.size() > limit_) reject_growth();
  }

  std::string text_;
  std::vector<Range> origins_;
  int64_t head_ = 0;  ///< if untracked: the bytes that came from the original's first character
  bool tracked_ = true;
  size_t limit_ = SIZE_MAX;
};

}  // namespace weft::tokenizer
