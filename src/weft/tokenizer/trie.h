#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

namespace weft::tokenizer {

/// Finds the keys that a text starts with.
class Trie {
 public:
  /// A search may walk this far from every byte of a text, so loaders refuse longer keys.
  static constexpr size_t longest_key = 4096;

  struct Entry {
    std::string_view key;
    int32_t value;  ///< not negative
  };

  /// Among equal keys the last wins, and an empty key is never found. The keys need not outlive
  /// this.
  explicit Trie(std::vector<Entry> entries = {});

  bool has_key_starting(char byte) const { return roots_[static_cast<uint8_t>(byte)] != 0; }

  /// Calls `visit(size, value)` for each key that `text` starts with, shortest first. `text` must
  /// not be empty.
  template <typename Visit>
  void for_each_prefix(std::string_view text, Visit visit) const {
    uint32_t node = roots_[static_cast<uint8_t>(text[0])];
    for (size_t size = 1; node != 0; ++size) {
      if (nodes_[node].value >= 0) visit(static_cast<int64_t>(size), nodes_[node].value);
      node = size < text.size() ? child(nodes_[node], text[size]) : 0;
    }
  }

 private:
  /// A node's children are contiguous. Node 0 is the root, so index 0 also means "no child".
  struct Node {
    uint32_t first_child = 0;
    uint32_t children = 0;
    int32_t value = -1;
  };

  uint32_t child(const Node& node, char byte) const {
    const size_t index = std::string_view(&labels_[node.first_child], node.children).find(byte);
    return index == std::string_view::npos ? 0 : node.first_child + index;
  }

  std::vector<Node> nodes_;
  std::vector<char> labels_;  ///< by node, the byte that leads to it
  std::array<uint32_t, 256> roots_{};
};

}  // namespace weft::tokenizer
