#pragma once

#include <string>
#include <string_view>

#include "weft/base/files.h"

namespace weft {

/// Whether a name from a file or a server stays inside the folder that it is joined to.
inline bool stays_inside(std::string_view name) {
  const std::string framed = "/" + std::string(name) + "/";
  const auto holds = [&](auto part) { return framed.find(part) != std::string::npos; };
  return !holds("//") && !holds("/./") && !holds("/../") && !holds('\0');
}

/// Unlike `exists`, true for a dangling symlink, so that reading it reports the error.
inline bool has_entry(const Path& path) {
  std::error_code ignored;
  return std::filesystem::exists(std::filesystem::symlink_status(path, ignored));
}

}  // namespace weft
