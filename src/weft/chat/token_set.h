#pragma once

#include <bitset>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "weft/base/range.h"

namespace weft {

/// A set of token strings to search for in a rendered chat.
class TokenSet {
 public:
  /// Ignores a blank token.
  void add(std::string_view token);

  bool contains(std::string_view token) const { return tokens_.contains(token); }

  /// The tokens' positions within `range` of the text, in order. The longest match wins.
  std::vector<Range> find(std::string_view text, Range range) const;

  /// The tokens that occur in the text, in order.
  std::vector<std::string> found_in(std::string_view text) const;

 private:
  std::set<std::string, std::less<>> tokens_;
  std::set<int64_t, std::greater<>> sizes_;
  std::bitset<256> first_bytes_;
};

}  // namespace weft
