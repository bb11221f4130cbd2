#include "weft/tokenizer/trie.h"

#include <algorithm>
#include <queue>

namespace weft::tokenizer {

Trie::Trie(std::vector<Entry> entries) : nodes_(1), labels_(1) {
  std::ranges::stable_sort(entries, {}, &Entry::key);

  /// The entries under a node, which share their first `depth` bytes.
  struct Branch {
    size_t begin;
    size_t end;
    size_t depth;
  };
  std::queue<Branch> waiting({{0, entries.size(), 0}});
  for (size_t node = 0; !waiting.empty(); ++node, waiting.pop()) {
    auto [at, end, depth] = waiting.front();
    for (; at < end && entries[at].key.size() == depth; ++at) {
      nodes_[node].value = entries[at].value;
    }
    if (at < end) nodes_[node].first_child = nodes_.size();
    while (at < end) {
      const size_t begin = at;
      const char label = entries[at].key[depth];
      while (at < end && entries[at].key[depth] == label) ++at;
      if (node == 0) roots_[static_cast<uint8_t>(label)] = nodes_.size();
      ++nodes_[node].children;
      nodes_.emplace_back();
      labels_.push_back(label);
      waiting.push({begin, at, depth + 1});
    }
  }
}

}  // namespace weft::tokenizer
