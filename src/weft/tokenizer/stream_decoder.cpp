// A token's text depends on its neighbours. So each token is decoded together with the tokens
// emitted just before it, and only the difference is emitted.

#include <algorithm>

#include "weft/tokenizer/tokenizer.h"
#include "weft/tokenizer/unicode.h"

namespace weft {

StreamDecoder::StreamDecoder(Tokenizer tokenizer, std::span<const TokenId> context)
    : tokenizer_(std::move(tokenizer)),
      window_(context.begin(), context.end()),
      shown_tokens_(context.size()),
      shown_text_(tokenizer_.decode(context)) {}

std::string StreamDecoder::push(TokenId id) {
  window_.push_back(id);
  const std::string text = tokenizer_.decode(window_);
  return text.ends_with(tokenizer::replacement_character) ? "" : release(text);
}

std::string StreamDecoder::finish() { return release(tokenizer_.decode(window_)); }

std::string StreamDecoder::release(const std::string& text) {
  size_t common = std::ranges::mismatch(text, shown_text_).in1 - text.begin();
  while (tokenizer::is_continuation(text[common])) --common;

  // Drop the earlier tokens from the context if the new ones decode to the same text without them.
  std::string alone = tokenizer_.decode(std::span(window_).subspan(shown_tokens_));
  if (!alone.empty() && text.ends_with(alone)) {
    window_.erase(window_.begin(), window_.begin() + shown_tokens_);
    shown_text_ = std::move(alone);
  } else {
    shown_text_ = text;
  }
  shown_tokens_ = window_.size();
  return text.substr(common);
}

}  // namespace weft
