// Prints the best rate, in bytes per second, at which all cores read a buffer. It tries several
// numbers of streams, with and without prefetching. Usage: bench_bandwidth THREADS BYTES

#include <algorithm>
#include <cstdio>
#include <map>
#include <ranges>
#include <string>

#include <ATen/ops/ones.h>

#include "weft/base/stopwatch.h"
#include "weft/kernels/cpu/threads.h"
#include "weft/kernels/device.h"

namespace weft {
namespace {

using CacheLine = uint64_t __attribute__((vector_size(64)));

void read_lines(const CacheLine* lines, int64_t count, int64_t streams, int64_t ahead) {
  CacheLine total{};
  const int64_t length = count / streams;
  for (int64_t line = 0; line < length; ++line) {
    for (int64_t stream = 0; stream < streams; ++stream) {
      const CacheLine* own = lines + stream * length + line;
      if (ahead > 0) __builtin_prefetch(own + ahead, 0, 2);
      total ^= *own;
    }
  }
  asm volatile("" : : "m"(total));
}

double best_rate(int threads, int64_t bytes) {
  prepare_cpu(threads);
  const at::Tensor buffer = at::ones({bytes}, at::kByte);
  const auto* lines = static_cast<const CacheLine*>(buffer.const_data_ptr());
  const int64_t each = bytes / 64 / threads;
  // The patterns take turns, since other guests of a virtual machine's host use its memory too.
  constexpr int passes = 10;
  std::map<std::pair<int64_t, int64_t>, double> seconds;
  for (int pass = 0; pass < passes; ++pass) {
    for (const int64_t streams : {1, 2, 4, 8}) {
      for (const int64_t ahead : {0, 32, 256}) {
        const Stopwatch stopwatch;
        for_each_part(threads,
                      [&](int64_t part) { read_lines(lines + part * each, each, streams, ahead); });
        seconds[{streams, ahead}] += stopwatch.seconds();
      }
    }
  }
  return passes * bytes / std::ranges::min(seconds | std::views::values);
}

}  // namespace
}  // namespace weft

int main(int count, char** arguments) {
  if (count != 3) return 2;
  std::printf("%.0f\n", weft::best_rate(std::stoi(arguments[1]), std::stoll(arguments[2])));
}
