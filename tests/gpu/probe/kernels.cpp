#include <ATen/ops/arange.h>

#include "probe/probe.h"
#include "weft/base/error.h"
#include "weft/kernels/cuda/cuda_kernels.h"
#include "weft/mesh/gpu_link.h"

namespace weft::probe {
namespace {

/// Beyond the start-up check: rows that a block takes in several turns, and every kind of head.
std::vector<TrialSizes> trial_sizes(const Gpu& gpu) {
  std::vector<TrialSizes> sizes = usual_trials;
  if (!gpu.device().is_cuda()) return sizes;  // A simulated one takes a minute for the others.
  sizes.insert(sizes.end(), {{5, 18, 9, 6},
                             {33, 8200, 40, 256},
                             {130, 4098, 8195, 80},
                             {700, 256, 4096, 128},
                             {257, 96, 72, 200},
                             {65, 64, 33000, 264}});
  return sizes;
}

class NoHosts final : public Link {
  Pending<void> exchange(const Messages& /*outgoing*/, const Messages& /*incoming*/) override {
    fail("a tensor of the GPU went by the host");
  }
};

/// One rank sends to itself. What it sends is dropped at once, and its memory asked for again.
bool carries_tensors(Gpu& gpu) {
  NoHosts hosts;
  GpuLink link(gpu, gpu.connect(gpu.new_wire_key(), 0, 1), 0, hosts);
  const auto counting = [&](int64_t size) {
    return at::arange(size, at::device(gpu.device()).dtype(at::kLong));
  };
  bool is_right = true;
  for (const int64_t size : {1, 1001, 1 << 22}) {
    const Tensor arrived = counting(size).neg_();
    const Pending<void> wait = link.exchange({{0, counting(size)}}, {{0, arrived}});
    counting(size).zero_();
    wait();
    is_right &= arrived.equal(counting(size));
  }
  for (int look = 0; look < 100 && link.watch()(); ++look)
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  return is_right && !link.watch()();
}

}  // namespace

bool check_kernels(Gpu& gpu) {
  bool all_pass = true;
  const auto report = [&](const std::string& name, bool passed, const std::string& remark) {
    fmt::print("  {:30}{:7}{}\n", name, passed ? "ok" : "WRONG", remark);
    all_pass &= passed;
  };
  for (const DType type : {at::kFloat, at::kBFloat16}) {
    if (type == at::kBFloat16 && !gpu.card().has_bfloat16()) continue;
    for (const KernelCheck& check :
         check_against_reference(CudaKernels(gpu), type, trial_sizes(gpu))) {
      report(fmt::format("{}, {}", name_of(check.operation),
                         type == at::kFloat ? "float32" : "bfloat16"),
             check.passed(),
             fmt::format("{:.1e} of {:.1e} {}", check.error, check.tolerance, check.failure));
    }
  }
  report("an exchange on its own stream", carries_tensors(gpu), "");
  return all_pass;
}

}  // namespace weft::probe
