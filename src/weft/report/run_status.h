#pragma once

#include "weft/base/files.h"

namespace weft {

/// status.json. It says "running" while this lives, and then "failed" unless `finish` was called,
/// also where a signal or another rank's failure ends the process. One may exist at a time.
class RunStatus {
 public:
  explicit RunStatus(const Path& folder);
  ~RunStatus();
  RunStatus(const RunStatus&) = delete;
  RunStatus& operator=(const RunStatus&) = delete;

  void finish();

 private:
  Path path_;
};

}  // namespace weft
