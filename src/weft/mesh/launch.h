#pragma once

#include <functional>
#include <string_view>

#include "weft/mesh/mesh.h"

namespace weft {

using RankBody = std::function<void(Mesh&)>;

/// The command with which the program starts itself as a further rank.
inline constexpr std::string_view worker_command = "worker";

/// Runs `body` as the first of `ranks` processes, and returns when all have ended. If another
/// rank fails, its message is printed and this process ends through std::quick_exit. No worker
/// outlives this process.
void run_as_first_rank(int ranks, const RankBody& body);

/// Runs `body` as the rank that `run_as_first_rank` started this process for, and ends it.
[[noreturn]] void run_as_worker(const RankBody& body);

/// A rank's share of the host's cores.
int threads_per_rank(int ranks);

}  // namespace weft
