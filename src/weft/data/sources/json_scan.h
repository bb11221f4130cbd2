#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "weft/data/sources/input.h"

// Finds where JSON's values start and end, without parsing them.

namespace weft::sources {

struct Extent {
  size_t size = npos;              ///< npos if the value continues past the text
  bool has_broken_string = false;  ///< a line ends inside a string; `size` stops at that line end
};

/// Measures the first value in `text`. Text that is not JSON counts as a one-word value.
Extent measure_value(std::string_view text, bool is_all);

/// A member of an object, or an item of an array.
struct JsonPart {
  std::string_view key;    ///< as written, without its quotes
  std::string_view value;  ///< may be cut off by the end of the text
};

/// The first `most` parts of the object or array at the start of `text`, as far as it is
/// well-formed. Empty for any other value.
std::vector<JsonPart> parts_of(std::string_view text, size_t most = npos);

/// Empty if there is none.
std::string_view first_part_of(std::string_view text);

/// Whether the text starts with a list of chat messages, with `role` or ShareGPT's `from`.
bool is_list_of_messages(std::string_view text);

}  // namespace weft::sources
