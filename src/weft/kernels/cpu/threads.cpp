#include "weft/kernels/cpu/threads.h"

#include <ATen/Parallel.h>

#ifdef __SSE__
#include <pmmintrin.h>
#endif

namespace weft {
namespace {

constexpr int64_t least_numbers_per_thread = 16384;

class FlushSubnormals {
#ifdef __SSE__
 public:
  FlushSubnormals() { _mm_setcsr(saved_ | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON); }
  ~FlushSubnormals() { _mm_setcsr(saved_); }
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;

 private:
  unsigned saved_ = _mm_getcsr();
#endif
};

}  // namespace

int64_t free_threads() { return at::in_parallel_region() ? 1 : at::get_num_threads(); }

int64_t threads_for(int64_t items, int64_t item_size) {
  const int64_t worthwhile = std::min(items, items * item_size / least_numbers_per_thread);
  return std::clamp<int64_t>(worthwhile, 1, free_threads());
}

void for_each_part(int64_t parts, c10::function_ref<void(int64_t part)> work) {
  at::parallel_for(0, parts, 1, [&](int64_t begin, int64_t end) {
    [[maybe_unused]] const FlushSubnormals flush;
    for (int64_t part = begin; part < end; ++part) work(part);
  });
}

void for_each_range(int64_t items, int64_t item_size, c10::function_ref<void(Range)> work) {
  const int64_t parts = threads_for(items, item_size);
  for_each_part(parts, [&](int64_t part) { work(even_part(items, parts, part)); });
}

}  // namespace weft
