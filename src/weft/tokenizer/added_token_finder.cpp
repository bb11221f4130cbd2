#include "weft/tokenizer/added_token_finder.h"

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/tokenizer/pattern.h"

namespace weft::tokenizer {
namespace {

bool is_word_character(char32_t code) {
  static const Pattern pattern = regex_pattern(word_characters);
  return pattern->find(to_utf8(code), 0).has_value();
}

bool touches_word(std::string_view text, Range bytes) {
  return (bytes.begin > 0 && is_word_character(character_before(text, bytes.begin).code)) ||
         (bytes.end < std::ssize(text) && is_word_character(character_at(text, bytes.end).code));
}

/// Extends the match by the white space that the token strips. Bytes before `taken` belong to the
/// previous token.
Range with_spaces(const AddedToken& token, std::string_view text, Range bytes, int64_t taken) {
  if (token.lstrip) {
    const int64_t free = std::max<int64_t>(bytes.begin - taken, 0);
    bytes.begin = taken + size_without_spaces(text.substr(taken, free));
  }
  if (token.rstrip) bytes.end = skip_spaces(text, std::max(bytes.end, taken));
  return bytes;
}

}  // namespace

AddedTokenFinder AddedTokenFinder::before_normalizing(std::span<const AddedToken> tokens) {
  std::vector<AddedToken> raw;
  for (const AddedToken& token : tokens) {
    if (!token.normalized) raw.push_back(token);
  }
  return AddedTokenFinder(std::move(raw));
}

AddedTokenFinder AddedTokenFinder::after_normalizing(std::span<const AddedToken> tokens,
                                                     const Normalizer& normalizer) {
  std::vector<AddedToken> normalized;
  AlignedText storage;
  for (AddedToken token : tokens) {
    if (!token.normalized) continue;
    const AlignedView content = AlignedView::untracked(token.content);
    token.content = std::string(normalizer.normalize(content, storage).text());
    if (!token.content.empty()) normalized.push_back(std::move(token));
  }
  return AddedTokenFinder(std::move(normalized));
}

AddedTokenFinder::AddedTokenFinder(std::vector<AddedToken> tokens) : tokens_(std::move(tokens)) {
  // If two tokens normalize to the same text, a special token wins, and otherwise the first.
  std::ranges::stable_partition(tokens_, &AddedToken::special);
  std::ranges::reverse(tokens_);
  std::vector<Trie::Entry> entries;
  for (const AddedToken& token : tokens_) {
    if (token.content.size() > Trie::longest_key) {
      reject("the added token {} has over {} bytes. Shorten it, or take it out of tokenizer.json.",
             excerpt(token.content), Trie::longest_key);
    }
    entries.push_back({token.content, static_cast<int32_t>(entries.size())});
    strips_ |= token.lstrip || token.rstrip;
    Character last = character_at(token.content, 0);
    for (size_t at = last.size; at < token.content.size(); at += last.size) {
      const char32_t previous = std::exchange(last, character_at(token.content, at)).code;
      inner_joints_.insert({previous, last.code});
    }
    last_characters_.insert(last.code);
  }
  trie_ = Trie(std::move(entries));
}

std::optional<AddedTokenFinder::Match> AddedTokenFinder::next(std::string_view text,
                                                              const Match& previous) const {
  if (tokens_.empty()) return std::nullopt;
  for (int64_t at = previous.resume; at < std::ssize(text);) {
    const AddedToken* token = nullptr;
    if (trie_.has_key_starting(text[at])) {
      trie_.for_each_prefix(text.substr(at), [&](int64_t, int index) { token = &tokens_[index]; });
    }
    if (token == nullptr) {
      ++at;
      continue;
    }
    const Range found{at, at + std::ssize(token->content)};
    at = found.end;
    if (token->single_word && touches_word(text, found)) continue;
    const Range bytes = with_spaces(*token, text, found, previous.bytes.end);
    if (!bytes.empty()) return Match{token->id, bytes, at};
  }
  return std::nullopt;
}

bool AddedTokenFinder::can_cut(Joint joint) const {
  return !inner_joints_.contains(joint) && !last_characters_.contains(joint.left) &&
         !(strips_ && is_space(joint.left));
}

}  // namespace weft::tokenizer
