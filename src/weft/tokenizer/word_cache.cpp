#include "weft/tokenizer/word_cache.h"

#include <algorithm>

namespace weft::tokenizer {
namespace {

constexpr size_t most_words = 1 << 16;
constexpr size_t most_tokens = 4 * most_words;

}  // namespace

WordCache::Tokens WordCache::add(std::string_view word, std::span<const Token> tokens) {
  make_room();
  const uint32_t hash = hash_of(word);
  slots_[slot_of(word, hash)] = {
      hash, static_cast<uint32_t>(words_.size()), static_cast<uint32_t>(tokens_.size()),
      static_cast<uint32_t>(tokens.size()), static_cast<uint32_t>(word.size())};
  ++count_;
  words_ += word;
  for (const auto& [id, bytes] : tokens) {
    tokens_.push_back({id, static_cast<uint8_t>(bytes.begin), static_cast<uint8_t>(bytes.end)});
  }
  return std::span(tokens_).last(tokens.size());
}

void WordCache::make_room() {
  if (count_ == most_words || tokens_.size() + longest_word > most_tokens) {
    std::ranges::fill(slots_, Slot{});
    count_ = 0;
    words_.clear();
    tokens_.clear();
  } else if (2 * count_ == slots_.size()) {
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
      if (slot.word_size > 0) slots_[slot_of(word_in(slot), slot.hash)] = slot;
    }
  }
}

}  // namespace weft::tokenizer
