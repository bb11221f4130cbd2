#include "weft/job/devices.h"

#include <ATen/ops/full.h>
#include <ATen/ops/zeros.h>
#include <fmt/ranges.h>

#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/job/computing.h"
#include "weft/job/model_input.h"
#include "weft/kernels/cuda/cuda_kernels.h"
#include "weft/kernels/cuda/startup_check.h"
#include "weft/kernels/device.h"
#include "weft/kernels/xla/xla_kernels.h"
#include "weft/model/layers/self_attention.h"
#include "weft/report/progress.h"

namespace weft {
namespace {

/// Collective. Returns the text that the given rank passed, truncated if it is long.
std::string text_of_rank(const std::string& own, int64_t rank, const Mesh& mesh) {
  constexpr int64_t most_bytes = 500;
  const Tensor bytes = at::zeros({most_bytes + 1}, at::kByte);
  own.copy(static_cast<char*>(bytes.data_ptr()), most_bytes);
  return static_cast<const char*>(mesh.stack(bytes)[rank].data_ptr());
}

/// The operations whose kernel is faulty on any rank. All ranks replace the same ones, because
/// tensor-parallel ranks must round identically.
std::set<Operation> operations_to_replace(Gpu& gpu, const Job& job, const Mesh& mesh) {
  const Architecture model = job.model.architecture();
  const bool has_cudnn = tries_cudnn(job.settings, model);
  const Tensor own = at::zeros({operation_count}, at::kDouble);
  std::array<std::string, operation_count> failures;
  for (const KernelCheck& check : find_faulty_kernels(gpu, compute_type(job.settings),
                                                      distinct_head_sizes(model), has_cudnn)) {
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

bool passes_flash_check(const XlaKernels::Options& options, int64_t head_dim, DType compute,
                        const Mesh& hosts) {
  const KernelCheck check = check_flash(options, head_dim, compute, [&](bool holds) {
    return hosts.stack(at::full({}, holds ? 1 : 0, at::kLong)).all().item<bool>();
  });
  if (check.passed()) return true;
  log::warn(
      "Pallas' kernel for attention {}.\nIt is replaced by the blockwise reference, which is "
      "slower.",
      check.failure.empty() ? fmt::format("differs from its reference by {:.0e}", check.error)
                            : "fails: " + check.failure.substr(0, check.failure.find('\n')));
  return false;
}

XlaKernels prepare_pod(const Job& job, const Mesh& hosts) {
  const Pod& pod = *hosts.pod();
  const MeshShape& mesh = pod.shape;
  const DType compute = compute_type(job.settings);
  xla::arrange(mesh.size(Axis::dp), mesh.size(Axis::fsdp), mesh.size(Axis::sp), mesh.size(Axis::tp),
               compute);
  const Architecture model = job.model.architecture();
  XlaKernels::Options options{pod.rows(), mesh.size(Axis::tp), model.hidden};
  options.uses_flash = tries_pallas(job.settings, model, mesh.size(Axis::sp)) &&
                       std::ranges::all_of(distinct_head_sizes(model), [&](const HeadSizes& sizes) {
                         return passes_flash_check(options, sizes.head_dim, compute, hosts);
                       });
  return XlaKernels(options);
}

void summarize_tpus(const xla::Devices& tpus) {
  if (!tpus.is_real) {
    summarize("", fmt::format("XLA's {} plugin is a stand-in for a TPU: the same programs, slowly",
                              tpus.kind));
    summarize("", "it cannot read compiled programs back, so every launch recompiles");
    return;
  }
  summarize("", tpus.cache.empty()
                    ? "the user's cache cannot be written, so every launch recompiles"
                    : "the first steps compile their programs, which are cached in " + tpus.cache);
}

}  // namespace

void resolve_dtype(Settings& settings, bool all_multiply_bfloat16) {
  if (settings.dtype == "auto") settings.dtype = dtype_choice(all_multiply_bfloat16);
  if (settings.dtype != "bfloat16" || all_multiply_bfloat16 || own_gpu() == nullptr) return;
  log::warn("bfloat16 needs GPUs of compute capability 8.0 or later, so this job is in float32.");
  settings.dtype = "float32";
}

const Kernels& prepare_kernels(const Job& job, const Mesh& mesh, int threads) {
  prepare_cpu(threads);
  if (mesh.pod() != nullptr) {
    static const XlaKernels for_pod = prepare_pod(job, mesh);
    return for_pod;
  }
  const int64_t for_tensors = job.budget.limit - job.budget.program;
  Gpu* gpu = own_gpu();
  if (gpu == nullptr) {
    limit_tensor_memory(for_tensors);
    touch_tensor_memory(job.budget.state);
    return cpu_kernels();
  }
  // Never destroyed, like the GPU itself.
  static const auto* const kernels = new CudaKernels(*gpu, operations_to_replace(*gpu, job, mesh));
  if (job.settings.memory_limit) gpu->limit_tensors(for_tensors);
  return *kernels;
}

int64_t peak_device_bytes() {
  return own_gpu() != nullptr ? own_gpu()->peak_bytes() : peak_memory_bytes();
}

std::string describe_devices(const ClusterHardware& hardware, int ranks) {
  if (const xla::Devices* tpus = hardware.tpus) {
    return tpus->is_real ? "a TPU " + tpus->kind : fmt::format("XLA's {} plugin", tpus->kind);
  }
  if (hardware.cards.empty()) return fmt::format("the CPU ({})", cpu_instruction_set());
  return fmt::format("{} ({})", counted(ranks, "GPU"), fmt::join(hardware.cards, ", "));
}

void summarize_devices(const Settings& settings, const ClusterHardware& hardware) {
  if (hardware.tpus != nullptr) {
    summarize_tpus(*hardware.tpus);
    return;
  }
  if (own_gpu() != nullptr) {
    if (!hardware.all_multiply_bfloat16)
      summarize("", "float32, since bfloat16 needs GPUs of compute capability 8.0 or later");
    if (hardware.idle_gpus > 0) {
      summarize("", fmt::format("{} visible but unused; --nproc starts a process for each",
                                counted(hardware.idle_gpus, "more GPU")));
    }
    return;
  }
  if (is_built_for_gpus() && settings.device == "auto" && !has_unusable_gpus()) {
    const std::string why = why_no_gpus();
    summarize("", why.substr(0, why.find(".\n")));
  }
  if (compute_type(settings) == at::kBFloat16 && !cpu_multiplies_bfloat16()) {
    summarize("", "this CPU has no native bfloat16 matmul, so float32 is faster here");
  }
  if (hardware.is_crowded) summarize("", "there are more processes than cores, which is slow");
}

}  // namespace weft
