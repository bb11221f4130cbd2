#include <ATen/ops/zeros.h>
#include <fmt/ranges.h>

#include "weft/backend/backends.h"
#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/kernels/cuda/cuda_kernels.h"
#include "weft/kernels/cuda/cudnn_attention.h"
#include "weft/kernels/cuda/startup_check.h"
#include "weft/kernels/device.h"
#include "weft/model/layers/self_attention.h"

namespace weft {
namespace {

/// Whether cuDNN's attention runs at suitable sequence lengths, if it passes its self-check.
bool tries_cudnn(const Gpu& gpu, const ComputeSettings& settings, const Architecture& model) {
  if (settings.attn_mechanism == "flash" || settings.attn_mechanism == "vanilla") return false;
  return !alters_attention_scores(model) &&
         std::ranges::any_of(distinct_head_sizes(model), [&](const HeadSizes& sizes) {
           return has_cudnn_attention(gpu, compute_type(settings), sizes);
         });
}

/// Collective. Returns the text that the given rank passed, truncated if it is long.
std::string text_of_rank(const std::string& own, int64_t rank, const Mesh& mesh) {
  constexpr int64_t most_bytes = 500;
  const Tensor bytes = at::zeros({most_bytes + 1}, at::kByte);
  own.copy(static_cast<char*>(bytes.data_ptr()), most_bytes);
  return static_cast<const char*>(mesh.stack(bytes)[rank].data_ptr());
}

/// The operations whose kernel is faulty on any rank. All ranks replace the same ones, because
/// tensor-parallel ranks must round identically.
std::set<Operation> operations_to_replace(Gpu& gpu, const ComputeSettings& settings,
                                          const Architecture& model, const Mesh& mesh) {
  const bool has_cudnn = tries_cudnn(gpu, settings, model);
  const Tensor own = at::zeros({operation_count}, at::kDouble);
  std::array<std::string, operation_count> failures;
  for (const KernelCheck& check :
       find_faulty_kernels(gpu, compute_type(settings), distinct_head_sizes(model), has_cudnn)) {
    const int index = static_cast<int>(check.operation);
    if (!failures[index].empty()) continue;
    own[index].clamp_min_(check.error);
    failures[index] = check.failure;
  }
  const auto [errors, ranks] = mesh.stack(own).max(0);
  std::set<Operation> operations;
  if (!has_cudnn) operations.insert(Operation::cudnn_attention);
  for (int index = 0; index < operation_count; ++index) {
    const auto error = errors[index].item<double>();
    if (error == 0) continue;
    const auto operation = static_cast<Operation>(index);
    const auto rank = ranks[index].item<int64_t>();
    const std::string failure = text_of_rank(failures[index], rank, mesh);
    // The GPU runs the reference code for these, so nothing could replace it.
    if (operation == Operation::recurrence) {
      if (!model.has_recurrent_layers()) continue;
      fail(
          "on the GPU of rank {}, the kernels for recurrent layers {}\nReport this with the output "
          "of `weft doctor`.",
          rank,
          failure.empty() ? fmt::format("differ from the CPU's by {:.0e}.", error)
                          : "fail: " + failure);
    }
    log::warn(
        "on the GPU of rank {}, the kernel for {} {}\nIt is replaced by {}. Report this "
        "with the output of `weft doctor`.",
        rank, name_of(operation),
        failure.empty() ? fmt::format("differs from its reference by {:.0e}.", error)
                        : "fails: " + failure,
        operation == Operation::cudnn_attention
            ? "flash attention, which is slower"
            : "the reference, which is slower and needs more memory");
    operations.insert(operation);
  }
  return operations;
}

class CudaBackend final : public Backend {
 public:
  using Backend::Backend;

  void resolve_dtype(ComputeSettings& settings) const override {
    Backend::resolve_dtype(settings);
    if (settings.dtype != "bfloat16" || hardware().all_multiply_bfloat16) return;
    log::warn("bfloat16 needs GPUs of compute capability 8.0 or later, so this job is in float32.");
    settings.dtype = "float32";
  }

  bool limits_host_memory() const override { return false; }

  const Kernels& prepare_kernels(const ComputeSettings& settings, const Architecture& model,
                                 const Mesh& mesh, const TensorBudget& budget) const override {
    prepare_cpu(hardware().threads);
    // Never destroyed, like the GPU itself.
    static const auto* const kernels =
        new CudaKernels(gpu_, operations_to_replace(gpu_, settings, model, mesh));
    if (settings.memory_limit) gpu_.limit_tensors(budget.limit);
    return *kernels;
  }

  int64_t peak_bytes() const override { return gpu_.peak_bytes(); }

  double peak_flops(const Kernels& kernels, DType compute) const override {
    const GpuModel* known = model_of(gpu_.info());
    const double published = known != nullptr ? known->rate(compute != at::kFloat) : 0;
    return published > 0 ? published : measure_matmul_rate(kernels, compute, 4096);
  }

  std::string describe_devices(int ranks) const override {
    return fmt::format("{} ({})", counted(ranks, "GPU"), fmt::join(hardware().gpu_names, ", "));
  }

  std::string describe_attention(const ComputeSettings& settings, const Architecture& model,
                                 int sp) const override {
    const std::string usual = Backend::describe_attention(settings, model, sp);
    return tries_cudnn(gpu_, settings, model)
               ? fmt::format("{}, or cuDNN's for rows of equal length divisible by {}", usual,
                             cudnn_length_multiple * sp)
               : usual;
  }

  Names notes(const ComputeSettings& /*settings*/) const override {
    Names lines;
    if (!hardware().all_multiply_bfloat16)
      lines.emplace_back("float32, since bfloat16 needs GPUs of compute capability 8.0 or later");
    if (hardware().idle_gpus > 0) {
      lines.push_back(fmt::format("{} visible but unused; --nproc starts a process for each",
                                  counted(hardware().idle_gpus, "more GPU")));
    }
    return lines;
  }

 private:
  Gpu& gpu_ = *own_gpu();
};

}  // namespace

std::unique_ptr<Backend> make_cuda_backend(ClusterHardware hardware) {
  return std::make_unique<CudaBackend>(std::move(hardware));
}

}  // namespace weft
