#pragma once

#include <string_view>

#include "weft/base/wide_text.h"
#include "weft/data/sources/input.h"

namespace weft::sources {

/// Converts UTF-16 and UTF-32 to UTF-8, and drops a byte-order mark. Without a mark, they are
/// detected only if the start is mostly ASCII. Other input passes through, and is validated later,
/// row by row.
Input as_utf8(Input input);

/// Turns CRLF, and CR alone, into LF.
Input with_lf_line_ends(Input input);

/// The offset of the first byte that is not valid UTF-8. `bytes` must contain one.
size_t find_stray_byte(std::string_view bytes);

/// Throws an InputError that says where `what` stops being UTF-8, and the likely cause.
[[noreturn]] void not_utf8(std::string_view what, std::string_view bytes);

}  // namespace weft::sources
