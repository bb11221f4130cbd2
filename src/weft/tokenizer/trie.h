#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

namespace weft::tokenizer {

/// Finds the keys that a text starts with.
class Trie {
 public:
  /// A search may walk this far from every byte of a text, so readers refuse longer keys.
  static constexpr size_t longest_key = 4096;

  struct Entry {
    std::string_view key;
    int32_t value;  ///< not negative
  };

  /// Of equal keys the last counts, and an empty key is never found. The keys are not kept.
  explicit Trie(std::vector<Entry> entries = {});

  bool has_key_starting(char byte) const { return roots_[static_cast<uint8_t>(byte)] != 0; }

  /// Calls `visit(size, value)` for each, shortest first. The text must not be empty.
  template <typename Visit>
  void for_each_prefix(std::string_view text, Visit visit) const {
    uint32_t node = roots_[static_cast<uint8_t>(text[0])];
    for (size_t size = 1; node != 0; ++size) {
      if (nodes_[node].value >= 0) visit(static_cast<int64_t>(size), nodes_[node].value);
      node = size < text.size() ? child(nodes_[node], text[size]) : 0;
    }
  }

 private:
  /// A node's children lie side by side. Node 0 is the root, and so also stands for no child.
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
