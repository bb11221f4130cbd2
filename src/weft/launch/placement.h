#pragma once

#include <cstdint>

#include "weft/launch/socket.h"

namespace weft {

/// What started a job's processes, not counting the workers that `nproc` adds to each.
enum class Launcher { none, user, slurm, torchrun };

/// This process's rank and job, and the address of the job's rank 0.
struct Placement {
  Launcher launcher = Launcher::none;
  int process = 0;  ///< among the launcher's processes
  int processes = 1;
  int nproc = 1;                 ///< ranks per launcher process
  int local_rank = 0;            ///< from 0 to nproc - 1; those above 0 are child processes
  bool on_gpus = false;          ///< each rank computes on one GPU
  bool on_tpus = false;          ///< each rank is a host, and drives all of its XLA devices
  bool is_first_on_host = true;  ///< among the launcher's processes
  Endpoint coordinator{loopback_address};
  bool port_is_taken = false;  ///< by torchrun's store, where rank 0 publishes its own port
  std::string job;             ///< the launcher's job id, which keeps other jobs' processes out

  int rank() const { return process * nproc + local_rank; }
  int ranks() const { return processes * nproc; }
};

struct LaunchSettings {
  std::optional<int64_t> nproc = 1;  ///< unset for the default
  std::string coordinator_address;
  std::optional<int64_t> num_processes;
  std::optional<int64_t> process_id;
  int gpus = 0;  ///< the number visible to the process; 0 for a job on the CPU
};

/// Values that the settings do not give come from torchrun's variables, or else from Slurm's.
/// Without `nproc`, a process that is alone on its host runs one rank per GPU.
Placement find_placement(const LaunchSettings& settings);

/// Like `find_placement`, for a job on TPUs. Values that are not given come from the pod.
Placement find_placement_in_pod(LaunchSettings settings);

/// The first name in a Slurm node list, such as "gpu3" for "gpu[3,5],head".
std::string first_slurm_node(std::string_view list);

/// Whether the job was started without srun in an allocation of more tasks or nodes than it uses.
bool leaves_slurm_tasks_idle(const Placement& placement);

}  // namespace weft
