#include "weft/tokenizer/model.h"

#include <algorithm>

#include <fmt/format.h>

namespace weft::tokenizer {

ByteFallback::ByteFallback(const Field& model, const Vocabulary& vocabulary) {
  if (!model["byte_fallback"].flag_or(false)) return;
  for (size_t byte = 0; byte < ids_.size(); ++byte) {
    ids_[byte] = vocabulary.id_of(fmt::format("<0x{:02X}>", byte));
  }
}

bool ByteFallback::spell(std::string_view text, Range bytes, std::vector<Token>& tokens) const {
  if (!std::ranges::all_of(text, [&](uint8_t byte) { return ids_[byte].has_value(); }))
    return false;
  for (const uint8_t byte : text) tokens.push_back({*ids_[byte], bytes});
  return true;
}

bool ByteFallback::spells_everything() const {
  return std::ranges::all_of(ids_, &std::optional<TokenId>::has_value);
}

}  // namespace weft::tokenizer
