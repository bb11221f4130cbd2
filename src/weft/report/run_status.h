#pragma once

#include "weft/base/files.h"

namespace weft {

/// Writes status.json. It says "running" while this object lives, and then "failed" unless `finish`
/// or `stop` was called, even after std::quick_exit. Only one instance may exist at a time.
class RunStatus {
 public:
  explicit RunStatus(const Path& folder);
  ~RunStatus();
  RunStatus(const RunStatus&) = delete;
  RunStatus& operator=(const RunStatus&) = delete;

  void finish() { end_as("finished"); }
  void stop() { end_as("stopped"); }

  static bool has_finished(const Path& folder);

 private:
  void end_as(std::string_view status);

  Path path_;
};

}  // namespace weft
