#pragma once

#include "weft/kernels/cuda/gpu.h"
#include "weft/launch/process_group.h"

namespace weft {

struct ConnectionSpeed {
  double round_trip_seconds;
  double bytes_per_second;
};

/// Checks that every rank's messages reach every other unchanged, and throws if not. Then times
/// each rank's link to the next, one at a time, and returns this rank's. All ranks take part.
ConnectionSpeed check_connections(ProcessGroup& process_group);

/// For a rank that is alone: sends tensors to itself through NCCL, and throws if they change.
void check_nccl_to_self(Gpu& gpu);

/// Exchanges a little with each of those ranks, which do the same, and checks what arrives.
void greet(const ProcessGroup& process_group, Communicator& communicator, Range ranks);

}  // namespace weft
