#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "weft/data/sources/input.h"

// Finds where JSON's values start and end, without parsing them.

namespace weft::sources {

struct Extent {
  size_t size = npos;              ///< npos if the value goes on past the text
  bool has_broken_string = false;  ///< then `size` reaches to the line end inside it
};

/// Of the value that `text` starts with. What is not JSON counts as a value of one word.
Extent measure_value(std::string_view text, bool is_all);

/// A member of an object, or an item of an array.
struct JsonPart {
  std::string_view key;    ///< as it is spelt, without its quotes
  std::string_view value;  ///< up to the end of the text, if it goes on past that
};

/// The first `most` parts of the object or array that `text` starts with, as far as it is in order.
/// Empty for any other value.
std::vector<JsonPart> parts_of(std::string_view text, size_t most = npos);

/// Empty if there is none.
std::string_view first_part_of(std::string_view text);

/// Whether the text starts with a list of chat messages, with `role` or ShareGPT's `from`.
bool is_list_of_messages(std::string_view text);

}  // namespace weft::sources
