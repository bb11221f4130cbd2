#pragma once

#include "weft/settings/entries.h"

// A dialect is another tool's way to write a job: its keys, their meanings and their defaults.

namespace weft {

struct Translated {
  std::vector<Entry> file;
  std::vector<Entry> flags;
  Names notes;
};

/// Recognizes the tool that the file was written for, and returns the job in weft's own keys. What
/// cannot be translated becomes an entry with a `problem`. weft's own files are unchanged.
Translated translate(const std::vector<Entry>& file, const std::vector<Entry>& flags,
                     Command command);

}  // namespace weft
