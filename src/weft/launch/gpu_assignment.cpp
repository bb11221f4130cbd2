#include "weft/launch/gpu_assignment.h"

#include <map>
#include <set>

namespace weft {
namespace {

class GpuAssignment {
 public:
  explicit GpuAssignment(const std::vector<std::vector<std::string>>& seen)
      : assigned(seen.size(), -1), seen_(seen) {}

  /// Takes the rank's first free GPU. If none is free, tries to move another rank to a different
  /// GPU.
  bool assign(int rank, std::set<std::string>& asked_for) {
    const std::vector<std::string>& own = seen_[rank];
    for (const bool may_ask : {false, true}) {
      for (int place = 0; place < std::ssize(own); ++place) {
        const auto holder = holders_.find(own[place]);
        const bool is_free =
            holder == holders_.end() ||
            (may_ask && asked_for.insert(own[place]).second && assign(holder->second, asked_for));
        if (!is_free) continue;
        holders_[own[place]] = rank;
        assigned[rank] = place;
        return true;
      }
    }
    return false;
  }

  std::vector<int> assigned;

 private:
  const std::vector<std::vector<std::string>>& seen_;
  std::map<std::string, int> holders_;
};

}  // namespace

std::vector<int> assign_gpus(const std::vector<std::vector<std::string>>& seen) {
  GpuAssignment assignment(seen);
  for (int rank = 0; rank < std::ssize(seen); ++rank) {
    std::set<std::string> asked_for;
    assignment.assign(rank, asked_for);
  }
  return assignment.assigned;
}

}  // namespace weft
