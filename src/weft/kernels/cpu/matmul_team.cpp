#include "weft/kernels/cpu/matmul_team.h"

#include <thread>

#include <c10/util/ScopeExit.h>

#include "weft/base/host.h"
#include "weft/base/stopwatch.h"
#include "weft/kernels/cpu/threads.h"

namespace weft {
namespace {

/// A helper's first tile is slow, because it reads the operands from another core's cache.
constexpr int32_t least_tiles_to_join = 6;
/// How long a helper waits for a thread that is between two blocks, in seconds.
constexpr double patience = 3e-4;

void help_others(const MatmulUnit& unit, std::span<TileQueue> queues, size_t own) {
  for (Stopwatch idle; idle.seconds() < patience; std::this_thread::yield()) {
    for (size_t step = 1; step < queues.size(); ++step) {
      if (help_multiply(unit, queues[(own + step) % queues.size()])) idle.lap();
    }
    if (std::ranges::all_of(queues, &TileQueue::is_closed)) return;
  }
}

}  // namespace

void TileQueue::start(const PackedMatmul& block, int64_t tiles) {
  block_ = block;
  unclaimed_ = {0, static_cast<int32_t>(tiles)};
}

void TileQueue::finish() const {
  while (helpers_ > 0) std::this_thread::yield();
}

// An atomic operation waits for all earlier stores, so the owner takes several tiles at once.
Range TileQueue::take_first() {
  for (Tiles left = unclaimed_; left.begin < left.end;) {
    const Tiles rest{left.begin + 1 + (left.end - left.begin) / 4, left.end};
    if (unclaimed_.compare_exchange_weak(left, rest)) return {left.begin, rest.begin};
  }
  return {};
}

std::optional<int64_t> TileQueue::take_last() {
  for (Tiles left = unclaimed_; left.end - left.begin > 1;) {
    if (unclaimed_.compare_exchange_weak(left, {left.begin, left.end - 1})) return left.end - 1;
  }
  return std::nullopt;
}

bool TileQueue::help(c10::function_ref<void(const PackedMatmul&, int64_t)> compute) {
  if (const Tiles left = unclaimed_; left.end - left.begin < least_tiles_to_join) return false;
  // From here on the owner cannot finish its block, so `block_` is that of any tile taken.
  ++helpers_;
  const auto leave = c10::make_scope_exit([&] { --helpers_; });
  bool has_helped = false;
  for (; const std::optional<int64_t> tile = take_last(); has_helped = true) compute(block_, *tile);
  return has_helped;
}

void for_each_multiplier(const MatmulUnit& unit, int64_t threads,
                         c10::function_ref<void(int64_t, TileQueue&)> work) {
  // With more threads than cores, an owner would wait for helpers that are not running.
  static const int64_t cores = std::ssize(allowed_cores());
  std::vector<TileQueue> queues(threads);
  for_each_part(threads, [&](int64_t thread) {
    work(thread, queues[thread]);
    queues[thread].close();
    if (threads <= cores) help_others(unit, queues, thread);
  });
}

}  // namespace weft
