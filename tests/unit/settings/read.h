#pragma once

#include "support.h"
#include "weft/settings/settings.h"

namespace weft {

/// Reads the file's text, then the flags.
inline Settings read(const std::string& yaml, Names flags = {}) {
  const ScratchFolder folder;
  flags.insert(flags.begin(), folder.write("job.yaml", yaml + "\nmodel: m\n"));
  return read_settings(Command::train, flags);
}

}  // namespace weft
