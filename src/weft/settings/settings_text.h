#pragma once

#include <string>

#include "weft/base/files.h"

namespace weft {

/// A whole file or pipe, or its first `most_bytes`.
std::string read_start_of(const Path& path, size_t most_bytes);

/// A settings file as UTF-8 with LF line ends, however it was saved. Copy-paste and encoding
/// artifacts that would confuse the YAML parser are an InputError that names the line.
std::string read_settings_text(const Path& path);

}  // namespace weft
