#pragma once

#include <bitset>
#include <string_view>
#include <vector>

#include "weft/tokenizer/joint.h"
#include "weft/tokenizer/regex.h"

namespace weft::tokenizer {

/// A static analysis of a regular expression: its atoms, which each test one character, and which
/// atoms may follow which (Glushkov's construction). An expression that has a look-behind or a
/// back-reference, or that matches empty text, is assumed to cross every joint.
class RegexOutline {
 public:
  static constexpr size_t most_atoms = 256;
  using Atoms = std::bitset<most_atoms>;

  /// The expression must be well-formed.
  explicit RegexOutline(std::string_view expression);

  /// False only if no match attempt that consumes `left` can tell `right` from the end of the text.
  bool may_cross(Joint joint) const;

  Matched matches(char32_t code) const;

 private:
  class Parser;

  Atoms accepting(char32_t code) const;

  bool is_opaque_ = false;
  std::vector<Regex> atoms_;
  std::vector<Atoms> followers_;  ///< indexed by atom; includes the atoms of look-aheads
  Atoms consuming_;               ///< the atoms outside look-aheads
  Atoms sufficient_;              ///< the atoms that start a match, whatever comes next
};

}  // namespace weft::tokenizer
