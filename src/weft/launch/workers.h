#pragma once

#include <optional>
#include <string>
#include <sys/types.h>
#include <vector>

#include "weft/launch/placement.h"

namespace weft {

/// The command with which the program starts itself as a further rank.
inline constexpr std::string_view worker_command = "worker";

/// All that a process needs to join its job.
struct Launch {
  Placement placement;
  double timeout;       ///< seconds; the longest wait for a rank that shows no progress
  std::string command;  ///< the job's, such as "train"
};

/// The further ranks that `nproc` asks for. The kernel kills them when this process ends.
class Workers {
 public:
  Workers() = default;
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers() { end_all(); }

  /// Call it from the main thread, whose end is the one that the kernel watches.
  void start(Launch launch);

  struct DeadWorker {
    int rank;
    std::string how;  ///< such as "was ended by signal 9 (Killed)."
  };

  /// One that has ended badly since the last call. Does not block.
  std::optional<DeadWorker> dead_worker();

  /// Kills those that are left, and waits for them.
  void end_all();

 private:
  struct Worker {
    int rank;
    pid_t process;
  };

  std::vector<Worker> workers_;
};

/// Ties this process to the one that started it as a worker, and returns what that one passed.
Launch become_worker();

}  // namespace weft
