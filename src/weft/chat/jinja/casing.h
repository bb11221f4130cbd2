#pragma once

#include <string_view>

#include "weft/chat/jinja/text.h"

/// Upper and lower case, as Python sees them.
namespace weft::jinja {

enum class Casing {
  lower,
  upper,
  folded,
  swapped,
  capitalized,
  title,  ///< str.title: a word is a run of cased letters
  words,  ///< Jinja's title filter: a word starts after a space, a hyphen or an opening bracket
};

Text recase(const Text& text, Casing casing);

/// islower, isupper or istitle.
bool has_casing(std::string_view text, Casing casing);

}  // namespace weft::jinja
