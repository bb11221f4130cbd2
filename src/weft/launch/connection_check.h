#pragma once

#include "weft/kernels/cuda/gpu.h"
#include "weft/launch/process_group.h"

namespace weft {

struct ConnectionSpeed {
  double round_trip_seconds;
  double bytes_per_second;
};

/// Collective. Checks that every rank's messages reach every other rank intact, and throws if not.
/// Then times each rank's connection to the next, one at a time, and returns this rank's speed.
ConnectionSpeed check_connections(ProcessGroup& process_group);

/// For a single rank: sends tensors to itself through NCCL, and throws if they arrive corrupted.
void check_nccl_to_self(Gpu& gpu);

/// Exchanges a small tensor with each of `ranks`, which must call this too, and checks the result.
void greet(const ProcessGroup& process_group, Communicator& communicator, Range ranks);

/// Runs each of the group's collectives, and checks its result. `own` is this rank's index in it.
void check_collectives(Communicator& communicator, const Communicator::Group& group, int own);

}  // namespace weft
