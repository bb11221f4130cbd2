#include "weft/mesh/launch/roster.h"

#include "weft/base/host.h"
#include "weft/base/json.h"
#include "weft/kernels/device.h"

namespace weft {

Roster::Roster(const Team& team) {
  const std::vector<int> cores = allowed_cores();
  const MemoryRoom room = memory_room();
  const Json own = {{"machine", machine_id()},
                    {"cores", cores},
                    {"bfloat16", cpu_multiplies_bfloat16()},
                    {"free", room.free},
                    {"most", room.most}};
  const std::vector<std::string> all = team.gather("machine", to_bytes(own));
  // Slurm may give each task cores of its own.
  int rivals = 0;
  std::map<std::string, std::vector<MemoryRoom>> rooms;
  for (int rank = 0; rank < team.size(); ++rank) {
    const Json other = from_bytes(all[rank]);
    all_multiply_bfloat16 &= other["bfloat16"].get<bool>();
    rooms[other["machine"]].push_back({other["free"], other["most"]});
    if (other["machine"] != own["machine"]) continue;
    neighbours.push_back(rank);
    const std::vector<int> theirs = other["cores"];
    if (std::ranges::find_first_of(cores, theirs) != cores.end()) ++rivals;
  }
  least_room = room;
  for (const auto& [machine, shared] : rooms) {
    for (const MemoryRoom& each : shared) {
      least_room = {std::min(least_room.free, each.free / std::ssize(shared)),
                    std::min(least_room.most, each.most / std::ssize(shared))};
    }
  }
  // OMP_NUM_THREADS is meant for each process that was started from outside.
  const int sharers = requested_threads() ? team.placement().nproc : std::max(1, rivals);
  threads = std::max(1, usable_cores() / sharers);
  is_crowded = rivals > std::ssize(cores) || (!requested_threads() && sharers > usable_cores());
}

}  // namespace weft
