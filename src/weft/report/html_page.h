#pragma once

#include "weft/base/files.h"

namespace weft {

/// The start of a page without scripts or external resources. It ends inside the <header>.
std::string start_page(std::string_view title);

/// Whether the file begins as `start_page` does.
bool is_page_of_weft(const Path& path);

std::string as_html(std::string_view text);

}  // namespace weft
