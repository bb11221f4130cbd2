#include "weft/backend/backends.h"
#include "weft/base/format.h"
#include "weft/kernels/cpu/threads.h"
#include "weft/kernels/cuda/gpu_info.h"
#include "weft/kernels/device.h"

namespace weft {
namespace {

class CpuBackend final : public Backend {
 public:
  using Backend::Backend;

  const Kernels& prepare_kernels(const ComputeSettings& /*settings*/, const Architecture& /*model*/,
                                 const Mesh& /*mesh*/, const TensorBudget& budget) const override {
    prepare_cpu(hardware().threads);
    // Each thread binds itself, since OpenMP gives a new one the affinity that the process began
    // with.
    if (const Cores& cores = hardware().numa_cores; !cores.empty())
      for_each_part(hardware().threads, [&](int64_t /*thread*/) { bind_this_thread(cores); });
    limit_tensor_memory(budget.limit);
    touch_tensor_memory(budget.state);
    return cpu_kernels();
  }

  double peak_flops(const Kernels& kernels, DType compute) const override {
    return measure_matmul_rate(kernels, compute, 1024);
  }
  bool has_varying_peak() const override { return true; }

  std::string describe_devices(int /*ranks*/) const override {
    return fmt::format("the CPU ({})", cpu_instruction_set());
  }

  std::string describe_ranks(int ranks, const std::string& hosts) const override {
    return fmt::format("{} with {}{}", Backend::describe_ranks(ranks, hosts),
                       counted(hardware().threads, "thread"), ranks > 1 ? " each" : "");
  }

  Names notes(const ComputeSettings& settings) const override {
    Names lines;
    if (is_built_for_gpus() && settings.device == "auto" && !has_unusable_gpus()) {
      const std::string why = why_no_gpus();
      lines.push_back(why.substr(0, why.find(".\n")));
    }
    if (compute_type(settings) == at::kBFloat16 && !cpu_multiplies_bfloat16())
      lines.emplace_back("this CPU has no native bfloat16 matmul, so float32 is faster here");
    if (!hardware().numa_cores.empty()) lines.emplace_back("each process is bound to a NUMA node");
    if (hardware().is_crowded)
      lines.emplace_back("there are more processes than cores, which is slow");
    return lines;
  }
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend(ClusterHardware hardware) {
  return std::make_unique<CpuBackend>(std::move(hardware));
}

}  // namespace weft
