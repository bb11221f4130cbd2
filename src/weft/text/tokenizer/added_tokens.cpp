#include "weft/text/tokenizer/added_tokens.h"

#include "weft/text/tokenizer/pattern.h"

namespace weft::tokenizer {
namespace {

bool is_word_character(char32_t code) {
  static const Pattern pattern = regex_pattern(word_characters);
  return pattern(to_utf8(code), 0).has_value();
}

bool touches_word(std::string_view text, Range bytes) {
  return (bytes.begin > 0 && is_word_character(character_before(text, bytes.begin).code)) ||
         (bytes.end < std::ssize(text) && is_word_character(character_at(text, bytes.end).code));
}

/// Adds the white space that the token takes. That before `taken` belongs to the previous token.
Range with_spaces(const AddedToken& token, std::string_view text, Range bytes, int64_t taken) {
  if (token.lstrip) {
    const int64_t free = std::max<int64_t>(bytes.begin - taken, 0);
    bytes.begin = taken + size_without_spaces(text.substr(taken, free));
  }
  if (token.rstrip) bytes.end = skip_spaces(text, bytes.end);
  return bytes;
}

}  // namespace

AddedToken read_added_token(const Field& field, bool always_special) {
  if (field.is_text()) {
    return {.content = field.text(), .special = always_special, .normalized = !always_special};
  }
  const bool special = field["special"].flag_or(false) || always_special;
  return {.content = field["content"].text(),
          .special = special,
          .normalized = field["normalized"].flag_or(!special),
          .lstrip = field["lstrip"].flag_or(false),
          .rstrip = field["rstrip"].flag_or(false),
          .single_word = field["single_word"].flag_or(false)};
}

TokenId AddedTokens::add(AddedToken token) {
  const auto next_id = static_cast<TokenId>(std::max(model_->count(), added_.id_limit()));
  const TokenId id = id_of(token.content).value_or(next_id);
  token.id = id;
  if (AddedToken* known = find(token.content)) {
    token.special |= known->special;
    *known = std::move(token);
  } else {
    added_.add(token.content, id);
    positions_.emplace(token.content, tokens_.size());
    tokens_.push_back(std::move(token));
  }
  return id;
}

AddedToken* AddedTokens::find(std::string_view content) {
  const auto found = positions_.find(content);
  return found == positions_.end() ? nullptr : &tokens_[found->second];
}

std::optional<TokenId> AddedTokens::id_of(std::string_view token) const {
  const std::optional<TokenId> id = added_.id_of(token);
  return id ? id : model_->id_of(token);
}

const std::string* AddedTokens::token_of(TokenId id) const {
  const std::string* token = added_.token_of(id);
  return token ? token : model_->token_of(id);
}

int64_t AddedTokens::id_limit() const { return std::max(added_.id_limit(), model_->id_limit()); }

AddedTokenFinder AddedTokenFinder::before_normalizing(std::span<const AddedToken> tokens) {
  AddedTokenFinder finder;
  for (const AddedToken& token : tokens) {
    if (!token.normalized) finder.add(token);
  }
  return finder;
}

AddedTokenFinder AddedTokenFinder::after_normalizing(std::span<const AddedToken> tokens,
                                                     const Normalizer& normalizer) {
  AddedTokenFinder finder;
  AlignedText storage;
  for (AddedToken token : tokens) {
    if (!token.normalized) continue;
    token.content = std::string(normalizer.normalize(AlignedView(token.content), storage).text());
    if (!token.content.empty()) finder.add(token);
  }
  return finder;
}

void AddedTokenFinder::add(const AddedToken& token) {
  size_t node = 0;
  for (const char byte : token.content) {
    if (!child(node, byte)) {
      trie_[node].children.emplace_back(byte, trie_.size());
      trie_.emplace_back();
    }
    node = *child(node, byte);
  }
  // Two tokens may be normalized to the same text: a special one wins, and then the first.
  std::optional<AddedToken>& owner = trie_[node].token;
  if (!owner || (token.special && !owner->special)) owner = token;
  first_bytes_.set(static_cast<uint8_t>(token.content.front()));
}

std::optional<size_t> AddedTokenFinder::child(size_t node, char byte) const {
  for (const auto& [label, index] : trie_[node].children) {
    if (label == byte) return index;
  }
  return std::nullopt;
}

const AddedToken* AddedTokenFinder::longest_prefix(std::string_view text) const {
  const AddedToken* longest = nullptr;
  std::optional<size_t> node = 0;
  for (const char byte : text) {
    node = child(*node, byte);
    if (!node) break;
    if (trie_[*node].token) longest = &*trie_[*node].token;
  }
  return longest;
}

std::optional<AddedTokenFinder::Match> AddedTokenFinder::next(std::string_view text,
                                                              const Match& previous) const {
  if (trie_.size() == 1) return std::nullopt;
  for (int64_t at = previous.resume; at < std::ssize(text);) {
    const bool may_start = first_bytes_[static_cast<uint8_t>(text[at])];
    const AddedToken* token = may_start ? longest_prefix(text.substr(at)) : nullptr;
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

}  // namespace weft::tokenizer
