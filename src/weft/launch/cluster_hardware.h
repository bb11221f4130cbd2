#pragma once

#include <set>

#include "weft/base/host.h"
#include "weft/kernels/xla/hosts.h"
#include "weft/launch/process_group.h"

namespace weft {

/// What the ranks must know of each other's machines.
struct ClusterHardware {
  /// All ranks take part. In a job on GPUs or TPUs, each claims its own.
  explicit ClusterHardware(const ProcessGroup& process_group);

  int neighbours = 0;          ///< the ranks on this machine, this one included
  int threads;                 ///< this rank's share of the cores
  bool is_crowded;             ///< that share is less than one core
  MemoryRoom least_host_room;  ///< of any rank, as those of one machine share theirs
  MemoryRoom least_room;       ///< the same where they compute
  bool all_multiply_bfloat16 = true;
  std::set<std::string> cards;  ///< the names of the ranks' GPUs
  int idle_gpus = 0;            ///< that a rank sees, and none has
  const xla::Devices* tpus = nullptr;
  std::vector<std::vector<int>> tpus_of_ranks;

 private:
  void claim_tpus(const ProcessGroup& process_group);
  void claim_gpus(const ProcessGroup& process_group);
};

}  // namespace weft
