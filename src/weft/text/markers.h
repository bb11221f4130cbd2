#pragma once

#include <bitset>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "weft/text/chat_template.h"

namespace weft {

/// The special tokens that could end a turn: all but blank ones and the one that starts a text.
class Markers {
 public:
  explicit Markers(const TemplateTokens& tokens);

  /// The end-of-text token if it is among them, else empty.
  const std::string& eos() const { return eos_; }

  /// Where they lie within `range` of the text, in order. The longest wins at each place.
  std::vector<Range> find(std::string_view text, Range range) const;

 private:
  std::set<std::string, std::less<>> tokens_;
  std::set<int64_t, std::greater<>> sizes_;
  std::bitset<256> first_bytes_;
  std::string eos_;
};

}  // namespace weft
