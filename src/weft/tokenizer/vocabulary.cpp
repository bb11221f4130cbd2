#include "weft/tokenizer/vocabulary.h"

#include <bit>

namespace weft::tokenizer {
namespace {

uint32_t hash_of(std::string_view token) { return std::hash<std::string_view>()(token); }

}  // namespace

Vocabulary::Vocabulary(size_t count) : slots_(std::bit_ceil(2 * count + 2)) {
  entries_.reserve(count);
}

void Vocabulary::add(std::string_view token, TokenId id) {
  if (2 * entries_.size() >= slots_.size()) {
    for (const Slot slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
      if (slot.entry >= 0) slots_[slot_of(entries_[slot.entry].token, slot.hash)] = slot;
    }
  }
  const uint32_t hash = hash_of(token);
  const auto entry = static_cast<int32_t>(entries_.size());
  slots_[slot_of(token, hash)] = {hash, entry};
  entries_.push_back({std::string(token), id});
  if (id >= id_limit()) by_id_.resize(id + 1, -1);
  shares_ids_ |= std::exchange(by_id_[id], entry) >= 0;
}

std::optional<TokenId> Vocabulary::id_of(std::string_view token) const {
  const int32_t entry = slots_[slot_of(token, hash_of(token))].entry;
  return entry < 0 ? std::nullopt : std::optional(entries_[entry].id);
}

size_t Vocabulary::slot_of(std::string_view token, uint32_t hash) const {
  const size_t mask = slots_.size() - 1;
  for (size_t at = hash & mask;; at = (at + 1) & mask) {
    const Slot slot = slots_[at];
    if (slot.entry < 0 || (slot.hash == hash && entries_[slot.entry].token == token)) return at;
  }
}

}  // namespace weft::tokenizer
