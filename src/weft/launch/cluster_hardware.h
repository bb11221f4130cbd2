#pragma once

#include <set>

#include "weft/base/host.h"
#include "weft/base/numa.h"
#include "weft/kernels/xla/hosts.h"
#include "weft/launch/process_group.h"

namespace weft {

/// What the ranks need to know about each other's machines.
struct ClusterHardware {
  /// Collective. In a job on GPUs or TPUs, each rank also claims its devices.
  explicit ClusterHardware(const ProcessGroup& process_group);

  int neighbours = 0;          ///< the ranks on this machine, this one included
  int threads;                 ///< this rank's share of the cores
  bool is_crowded;             ///< this rank's share is less than one core
  Cores numa_cores;            ///< what this rank's CPU kernels are bound to; empty for no binding
  MemoryRoom least_host_room;  ///< the minimum over ranks; those on a machine share its memory
  MemoryRoom least_room;       ///< the same for the memory of the compute device
  bool all_multiply_bfloat16 = true;
  std::set<std::string> gpu_names;
  int idle_gpus = 0;  ///< GPUs that some rank sees and no rank uses
  const xla::Devices* tpus = nullptr;
  std::vector<std::vector<int>> tpus_of_ranks;

 private:
  void claim_tpus(const ProcessGroup& process_group);
  void claim_gpus(const ProcessGroup& process_group);
};

}  // namespace weft
