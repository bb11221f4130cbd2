#include "weft/kernels/cuda/launcher.h"

#include "weft/base/error.h"

namespace weft {
namespace {

constexpr int threads_over_values = 256;

void expect_on_gpu(const Gpu& gpu, const Tensor& x, DType type) {
  if (x.device() == gpu.device() && x.scalar_type() == type) return;
  fail("a GPU kernel got {} on {}; expected {} on {}", c10::toString(x.scalar_type()),
       x.device().str(), c10::toString(type), gpu.device().str());
}

}  // namespace

Launcher::Launcher(Gpu& gpu, DType type) : gpu_(gpu), type_(type) {
  if (type == at::kFloat || type == at::kBFloat16) return;
  fail("a GPU kernel got {}; expected float32 or bfloat16", c10::toString(type));
}

void* Launcher::checked(const Tensor& x, int64_t values, DType type, Use use) {
  if (!x.defined()) return nullptr;
  expect_on_gpu(gpu_, x, type);
  if (x.numel() != values || !x.is_contiguous()) {
    fail("a GPU kernel got {} values{}; expected {}, contiguous", x.numel(),
         x.is_contiguous() ? "" : " with gaps", values);
  }
  return gpu_.address_of(x, use);
}

void* Launcher::noting_alignment(void* address) {
  is_aligned_ &= reinterpret_cast<uintptr_t>(address) % fused::alignment == 0;
  return address;
}

void* Launcher::array(const Tensor& x, int64_t values, DType type, Use use) {
  return noting_alignment(checked(x, values, type, use));
}

void* Launcher::writes_view(const Tensor& x) {
  expect_on_gpu(gpu_, x, type_);
  if (x.stride(-1) != 1) fail("a GPU kernel got a last stride of {}; expected 1", x.stride(-1));
  return noting_alignment(gpu_.address_of(x, Use::writes));
}

int64_t Launcher::size(int64_t size) {
  is_aligned_ &= size % fused::most_lanes == 0;
  return size;
}

void Launcher::over_values(const fused::FusedKernel& op, int64_t values) {
  if (size(values) == 0) return;
  gpu_.run({op, type_ == at::kBFloat16, is_aligned_,
            divide_up(values / lanes(), threads_over_values), threads_over_values, values});
}

void Launcher::over_rows(const fused::FusedKernel& op, int64_t rows, int64_t width) {
  if (rows == 0) return;
  size(width);
  const int64_t threads = std::clamp<int64_t>(round_up(width / lanes(), fused::warp_threads),
                                              fused::warp_threads, fused::most_threads);
  gpu_.run({op, type_ == at::kBFloat16, is_aligned_, rows, static_cast<int>(threads)});
}

}  // namespace weft
