#pragma once

#include "weft/base/host.h"
#include "weft/mesh/launch/team.h"

namespace weft {

/// What the ranks must know of each other's machines.
struct Roster {
  /// All ranks take part.
  explicit Roster(const Team& team);

  std::vector<int> neighbours;  ///< the ranks on this machine, this one included
  int threads;                  ///< this rank's share of the cores
  bool is_crowded;              ///< that share is less than one core
  MemoryRoom least_room;        ///< of any rank, as those of one machine share theirs
  bool all_multiply_bfloat16 = true;
};

}  // namespace weft
