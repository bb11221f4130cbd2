#pragma once

#include <cstdint>

#include "weft/launch/socket.h"

namespace weft {

/// Who started a job's processes, apart from those that `nproc` adds to each.
enum class Launcher { none, user, slurm, torchrun };

/// Which rank of which job this process is, and where the job's first rank is found.
struct Placement {
  Launcher launcher = Launcher::none;
  int process = 0;  ///< among the launcher's processes
  int processes = 1;
  int nproc = 1;                 ///< the ranks that each of those stands for
  int local_rank = 0;            ///< among those; all but the first are its children
  bool on_gpus = false;          ///< each rank computes on one
  bool on_tpus = false;          ///< each rank is a host, and drives all of its XLA devices
  bool is_first_on_host = true;  ///< among the launcher's processes
  Endpoint coordinator{loopback_address};
  bool port_is_taken = false;  ///< by torchrun's store, where the first rank leaves its own port
  std::string job;             ///< the launcher's name for it, which keeps strangers out

  int rank() const { return process * nproc + local_rank; }
  int ranks() const { return processes * nproc; }
};

struct LaunchSettings {
  std::optional<int64_t> nproc = 1;  ///< absent for the default
  std::string coordinator_address;
  std::optional<int64_t> num_processes;
  std::optional<int64_t> process_id;
  int gpus = 0;  ///< those that the process sees; none for a job on the CPU
};

/// What the settings leave open comes from torchrun's variables, or else from Slurm's. Without
/// `nproc`, a process that has its host to itself stands for a rank on each of its GPUs.
Placement find_placement(const LaunchSettings& settings);

/// The same for a job on TPUs, where what is still open comes from the pod.
Placement find_placement_in_pod(LaunchSettings settings);

/// The first name of one of Slurm's lists, such as "gpu3" for "gpu[3,5],head".
std::string first_slurm_node(std::string_view list);

/// Whether the job was started without srun in an allocation of more tasks or nodes than it uses.
bool leaves_slurm_tasks_idle(const Placement& placement);

}  // namespace weft
