#include "weft/data/chat_encoding.h"

#include <algorithm>

namespace weft {
namespace {

/// The token that has bytes on both sides of offset `at`; null if there is none.
const Range* token_across(const Encoding& encoding, int64_t at) {
  const auto token = std::ranges::upper_bound(encoding.offsets, at, {}, &Range::end);
  return token != encoding.offsets.end() && token->begin < at ? &*token : nullptr;
}

Encoding encode_with_breaks(const Tokenizer& tokenizer, const ChatText& chat, int64_t size,
                            std::vector<int64_t> breaks) {
  const std::string_view text = std::string_view(chat.text).substr(0, size);
  Encoding encoding = tokenizer.encode(text, false, {chat.quoted_tokens, breaks});
  const size_t given = breaks.size();
  // A Unigram model has the special tokens in its own vocabulary too.
  for (const Range quote : chat.quoted_tokens) {
    const Range* token = token_across(encoding, quote.begin + 1);
    if (token != nullptr && token->end >= quote.end) breaks.push_back(quote.begin + 1);
  }
  if (breaks.size() == given) return encoding;
  std::ranges::sort(breaks);
  return tokenizer.encode(text, false, {chat.quoted_tokens, breaks});
}

/// Labels only the targets that lie within `part` of the text.
EncodedExample with_labels(Encoding encoding, const ChatText& chat, Range part) {
  const auto& [ids, offsets] = encoding;
  std::vector<TokenId> labels(ids.size(), no_target);
  size_t index = 0;
  for (const Range whole : chat.targets) {
    const Range target = whole.overlap(part);
    if (target.empty()) continue;
    // A header's special token may absorb the white space at the start of the answer.
    const bool is_answer =
        std::ranges::binary_search(chat.answers, target.begin, {}, &Range::begin);
    for (; index < ids.size() && offsets[index].begin < target.end; ++index) {
      if (is_answer && offsets[index].begin < target.begin) continue;
      if (offsets[index].overlaps(target)) labels[index] = ids[index];
    }
  }
  return {std::move(encoding.ids), std::move(labels)};
}

}  // namespace

std::vector<TokenId> encode_chat_prompt(const Tokenizer& tokenizer, const ChatText& prompt) {
  return encode_with_breaks(tokenizer, prompt, std::ssize(prompt.text), {}).ids;
}

std::vector<TokenId> encode_rest_of_prompt(const Tokenizer& tokenizer, const ChatText& prompt,
                                           int64_t from) {
  const auto [ids, offsets] =
      encode_with_breaks(tokenizer, prompt, std::ssize(prompt.text), {from});
  const auto first = std::ranges::lower_bound(offsets, from, {}, &Range::begin);
  return {ids.begin() + (first - offsets.begin()), ids.end()};
}

std::vector<EncodedExample> encode_chat(const Tokenizer& tokenizer, const ChatText& chat) {
  const int64_t size = std::ssize(chat.text);
  Encoding whole = encode_with_breaks(tokenizer, chat, size, {});
  std::vector<EncodedExample> examples;
  int64_t done = 0;
  for (const Range& answer : chat.answers) {
    if (token_across(whole, answer.begin) == nullptr) continue;
    const int64_t end = &answer == &chat.answers.back() ? size : answer.end;
    Encoding broken = encode_with_breaks(tokenizer, chat, end, {answer.begin});
    // The token cannot be split: it is a special token with its white space, and part of the
    // prompt.
    if (token_across(broken, answer.begin) != nullptr) continue;
    examples.push_back(with_labels(std::move(broken), chat, {std::exchange(done, end), end}));
  }
  if (done < size) examples.push_back(with_labels(std::move(whole), chat, {done, size}));
  return examples;
}

}  // namespace weft
