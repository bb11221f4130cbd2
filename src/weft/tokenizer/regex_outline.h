#pragma once

#include <bitset>
#include <string_view>
#include <vector>

#include "weft/tokenizer/joint.h"
#include "weft/tokenizer/regex.h"

namespace weft::tokenizer {

/// What can be known of a regular expression's matches without the text: its atoms, which each
/// test one character, and which of them may follow which (Glushkov's construction). An expression
/// that looks behind, refers back or matches empty text is taken to cross every joint.
class RegexOutline {
 public:
  static constexpr size_t most_atoms = 256;
  using Atoms = std::bitset<most_atoms>;

  /// The expression must be well-formed.
  explicit RegexOutline(std::string_view expression);

  /// False only if no attempt to match that takes `left` can tell `right` from the text's end.
  bool may_cross(Joint joint) const;

  Matched matches(char32_t code) const;

 private:
  class Parser;

  Atoms accepting(char32_t code) const;

  bool is_opaque_ = false;
  std::vector<Regex> atoms_;
  std::vector<Atoms> followers_;  ///< by atom; those of look-aheads too
  Atoms consuming_;               ///< the atoms outside look-aheads
  Atoms sufficient_;              ///< those whose character starts a match, whatever comes next
};

}  // namespace weft::tokenizer
