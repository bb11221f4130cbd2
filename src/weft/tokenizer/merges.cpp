#include "weft/tokenizer/merges.h"

#include <algorithm>
#include <bit>
#include <functional>

#include "weft/base/error.h"

namespace weft::tokenizer {
namespace {

/// Marks a token that has been merged into its left neighbour.
constexpr TokenId absorbed = -1;

uint64_t pack(uint64_t high, uint64_t low) { return (high << 32) | low; }

struct Neighbours {
  int32_t previous;
  int32_t next;
};

struct MergeWorkspace {
  std::vector<Neighbours> links;
  /// A heap of (rank, left position). Stale entries stay in it, and are skipped when popped.
  std::vector<uint64_t> candidates;
};

}  // namespace

Merges::Merges(size_t count) : slots_(std::bit_ceil(2 * count + 1)) {}

void Merges::add(TokenId left, TokenId right, TokenId merged) {
  const uint64_t pair = pack(left, right);
  slots_[slot_of(pair)] = {pair, count_++, merged};
}

size_t Merges::slot_of(uint64_t pair) const {
  constexpr uint64_t golden_ratio = 0x9E3779B97F4A7C15;
  const size_t mask = slots_.size() - 1;
  size_t slot = ((pair * golden_ratio) >> 32) & mask;
  while (slots_[slot].pair != pair && slots_[slot].pair != no_pair) slot = (slot + 1) & mask;
  return slot;
}

const Merges::Rule* Merges::find(TokenId left, TokenId right) const {
  const Rule& rule = slots_[slot_of(pack(left, right))];
  return rule.pair == no_pair ? nullptr : &rule;
}

void Merges::apply(std::vector<Token>& tokens) const {
  if (tokens.size() > INT32_MAX) {
    reject("the tokenizer sees over 2 GB of this text as one word.\nSplit the text into rows.");
  }
  const auto size = static_cast<int32_t>(tokens.size());
  thread_local MergeWorkspace workspace;
  std::vector<Neighbours>& links = workspace.links;
  std::vector<uint64_t>& candidates = workspace.candidates;
  links.resize(size);
  candidates.clear();

  const auto rule_at = [&](int32_t left) -> const Rule* {
    if (left < 0 || tokens[left].id == absorbed || links[left].next == size) return nullptr;
    return find(tokens[left].id, tokens[links[left].next].id);
  };
  const auto consider = [&](int32_t left) {
    if (const Rule* rule = rule_at(left)) {
      candidates.push_back(pack(rule->rank, left));
      std::ranges::push_heap(candidates, std::greater());
    }
  };

  for (int32_t at = 0; at < size; ++at) {
    links[at] = {at - 1, at + 1};
    consider(at);
  }
  while (!candidates.empty()) {
    std::ranges::pop_heap(candidates, std::greater());
    const uint64_t best = candidates.back();
    candidates.pop_back();
    const auto left = static_cast<int32_t>(best & UINT32_MAX);
    const Rule* rule = rule_at(left);
    if (rule == nullptr || pack(rule->rank, left) != best) continue;

    const int32_t right = links[left].next;
    tokens[left].id = rule->merged;
    tokens[left].bytes.end = std::max(tokens[left].bytes.end, tokens[right].bytes.end);
    tokens[right].id = absorbed;
    links[left].next = links[right].next;
    if (links[left].next < size) links[links[left].next].previous = left;
    consider(links[left].previous);
    consider(left);
  }
  std::erase_if(tokens, [](const Token& token) { return token.id == absorbed; });
}

}  // namespace weft::tokenizer
