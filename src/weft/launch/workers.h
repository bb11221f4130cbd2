#pragma once

#include <optional>
#include <string>
#include <sys/types.h>
#include <vector>

#include "weft/launch/placement.h"

namespace weft {

/// The subcommand with which weft starts itself as an additional rank.
inline constexpr std::string_view worker_command = "worker";

/// All that a process needs to join its job.
struct Launch {
  Placement placement;
  double timeout;       ///< seconds; the longest wait for a rank that shows no progress
  std::string command;  ///< the job's, such as "train"
};

/// The additional ranks that `nproc` asks for. The kernel kills them when this process ends.
class Workers {
 public:
  Workers() = default;
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers() { end_all(); }

  /// Call it from the main thread: the kernel kills the workers when the calling thread exits.
  void start(Launch launch);

  struct DeadWorker {
    int rank;
    std::string how;  ///< such as "was ended by signal 9 (Killed)."
  };

  /// A worker that has failed since the last call, if any. Does not block.
  std::optional<DeadWorker> dead_worker();

  /// Kills the remaining workers and waits for them.
  void end_all();

 private:
  struct Worker {
    int rank;
    pid_t process;
  };

  std::vector<Worker> workers_;
};

/// Makes this worker die with its parent process, and returns the Launch that the parent passed.
Launch become_worker();

}  // namespace weft
