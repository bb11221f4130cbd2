#pragma once

#include "weft/tokenizer/tokenizer.h"

namespace weft {

/// A sample's text as its tokens arrive, which ends before the first stop string.
class CompletionText {
 public:
  /// `stops` must outlive it.
  CompletionText(const Tokenizer& tokenizer, std::span<const TokenId> prompt,
                 std::span<const std::string> stops)
      : decoder_(tokenizer, prompt), stops_(stops) {}

  /// Both return the text that has become final. It has whole characters only, and nothing that may
  /// still turn out to start a stop string.
  std::string push(TokenId token) { return extend(decoder_.push(token), /*is_last=*/false); }
  std::string finish() { return is_stopped_ ? "" : extend(decoder_.finish(), /*is_last=*/true); }

  bool is_stopped() const { return is_stopped_; }

 private:
  std::string extend(const std::string& text, bool is_last);

  StreamDecoder decoder_;
  std::span<const std::string> stops_;
  std::string held_;
  bool is_stopped_ = false;
};

}  // namespace weft
