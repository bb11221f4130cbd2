#include "weft/base/host.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <sched.h>
#include <string>
#include <thread>
#include <unistd.h>

#include "weft/base/files.h"

namespace weft {
namespace {

/// What follows `label` on the first line of the file that starts with it.
std::string labelled_line(const char* file, std::string_view label) {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(label)) return line.substr(label.size());
  }
  return {};
}

int64_t labelled_bytes(const char* file, std::string_view label) {
  return std::strtoll(labelled_line(file, label).c_str(), nullptr, 10) * 1024;
}

/// This process's cgroup and its ancestors, whose limits apply too.
std::vector<Path> control_groups() {
  std::vector<Path> groups;
  for (Path group = labelled_line("/proc/self/cgroup", "0::/");; group = group.parent_path()) {
    groups.push_back("/sys/fs/cgroup" / group);
    if (!group.has_relative_path()) return groups;
  }
}

std::string memory_group_of_version_one() {
  constexpr std::string_view label = ":memory:";
  std::ifstream lines("/proc/self/cgroup");
  for (std::string line; std::getline(lines, line);) {
    const size_t at = line.find(label);
    if (at != std::string::npos) return line.substr(at + label.size());
  }
  return {};
}

constexpr int64_t unlimited = int64_t{1} << 60;

/// Unlimited if /proc/meminfo lacks the field, so that no job is refused because of that.
int64_t machine_bytes(std::string_view label) {
  return labelled_line("/proc/meminfo", label).empty() ? unlimited
                                                       : labelled_bytes("/proc/meminfo", label);
}

int64_t group_limit(const Path& file) {
  int64_t bytes = 0;
  return std::ifstream(file) >> bytes ? std::min(bytes, unlimited) : unlimited;
}

struct GroupRoom {
  int64_t free = unlimited;
  int64_t most = unlimited;
  int64_t swap = unlimited;
};

/// The memory left under the limits of all of this process's cgroups. A cgroup's own usage figure
/// includes cached files, which can be evicted, so only anonymous and shared memory (such as a
/// tmpfs) count as used.
GroupRoom group_room() {
  GroupRoom room;
  const auto limit = [&](const Path& group, int64_t most, int64_t swap,
                         const std::string& anonymous, const std::string& shared) {
    room.swap = std::min(room.swap, swap);
    if (most == unlimited) return;
    int64_t used = 0;
    for (const std::string& label : {anonymous, shared}) {
      used +=
          std::strtoll(labelled_line((group / "memory.stat").c_str(), label).c_str(), nullptr, 10);
    }
    room.free = std::min(room.free, std::max<int64_t>(most - used, 0));
    room.most = std::min(room.most, most);
  };
  for (const Path& group : control_groups()) {
    // Past memory.high the kernel throttles the group almost to a halt.
    const int64_t most =
        std::min(group_limit(group / "memory.max"), group_limit(group / "memory.high"));
    limit(group, most, group_limit(group / "memory.swap.max"), "anon ", "shmem ");
  }
  // Slurm sets its limit on the job's cgroup, an ancestor of the task's.
  for (Path name = Path(memory_group_of_version_one()).relative_path();;
       name = name.parent_path()) {
    const Path group = "/sys/fs/cgroup/memory" / name;
    const int64_t most = group_limit(group / "memory.limit_in_bytes");
    const int64_t with_swap = group_limit(group / "memory.memsw.limit_in_bytes");
    limit(group, most, with_swap == unlimited ? unlimited : with_swap - most, "total_rss ",
          "total_shmem ");
    if (name.empty()) return room;
  }
}

/// Threads beyond a container's CPU quota are throttled, and delay all the others.
int within_quota(int cores) {
  const auto limit = [&](double quota, double period) {
    if (quota > 0 && period > 0) cores = std::min<int>(cores, std::ceil(quota / period));
  };
  const Path root = "/sys/fs/cgroup";
  for (const Path& group : control_groups()) {
    double quota = 0;
    double period = 0;
    std::ifstream(group / "cpu.max") >> quota >> period;
    limit(quota, period);
  }
  double quota = 0;
  double period = 0;
  std::ifstream(root / "cpu/cpu.cfs_quota_us") >> quota;
  std::ifstream(root / "cpu/cpu.cfs_period_us") >> period;
  limit(quota, period);
  return cores;
}

}  // namespace

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string machine_id() {
  return host_name() + ' ' + labelled_line("/proc/sys/kernel/random/boot_id", "");
}

std::vector<int> allowed_cores() {
  cpu_set_t allowed;
  const bool known = sched_getaffinity(0, sizeof(allowed), &allowed) == 0;
  const int candidates = known ? CPU_SETSIZE : std::thread::hardware_concurrency();
  std::vector<int> cores;
  for (int core = 0; core < candidates; ++core) {
    if (!known || CPU_ISSET(core, &allowed)) cores.push_back(core);
  }
  return cores;
}

std::optional<int> requested_threads() {
  const char* text = std::getenv("OMP_NUM_THREADS");
  const long asked = text != nullptr ? std::strtol(text, nullptr, 10) : 0;
  return asked > 0 ? std::optional<int>(asked) : std::nullopt;
}

int usable_cores() {
  static const int cores =
      requested_threads().value_or(std::max(1, within_quota(std::ssize(allowed_cores()))));
  return cores;
}

int64_t available_memory_bytes() {
  return std::min(machine_bytes("MemAvailable:"), group_room().free);
}

int64_t obtainable_memory_bytes() {
  const int64_t unheld = machine_bytes("MemTotal:") -
                         labelled_bytes("/proc/meminfo", "AnonPages:") -
                         labelled_bytes("/proc/meminfo", "Shmem:");
  const GroupRoom group = group_room();
  return std::min(unheld, group.free) +
         std::min(group.swap, labelled_bytes("/proc/meminfo", "SwapFree:"));
}

MemoryRoom memory_room() {
  const GroupRoom group = group_room();
  const int64_t most = std::min(machine_bytes("MemTotal:"), group.most);
  return {std::min(most, available_memory_bytes() + allocated_memory_bytes()),
          most + std::min(group.swap, labelled_bytes("/proc/meminfo", "SwapTotal:"))};
}

int64_t allocated_memory_bytes() { return labelled_bytes("/proc/self/status", "RssAnon:"); }

int64_t resident_memory_bytes() { return labelled_bytes("/proc/self/status", "VmRSS:"); }

// getrusage would also count what the parent held when it started this process.
int64_t peak_memory_bytes() { return labelled_bytes("/proc/self/status", "VmHWM:"); }

}  // namespace weft
