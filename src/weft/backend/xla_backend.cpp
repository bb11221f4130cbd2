#include <ATen/ops/full.h>

#include "weft/backend/backends.h"
#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/kernels/device.h"
#include "weft/kernels/xla/chips.h"
#include "weft/kernels/xla/xla_kernels.h"
#include "weft/model/layers/self_attention.h"

namespace weft {
namespace {

/// Whether the Pallas flash kernel runs, if it passes its self-check.
bool tries_pallas(const ComputeSettings& settings, const Architecture& model, int sp) {
  if (sp > 1 || alters_attention_scores(model)) return false;
  if (settings.attn_mechanism == "flash" || settings.attn_mechanism == "vanilla")
    return settings.attn_mechanism == "flash";
  return xla::devices().is_real && compute_type(settings) == at::kBFloat16;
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

XlaKernels prepare_pod(const ComputeSettings& settings, const Architecture& model,
                       const Mesh& hosts) {
  const Pod& pod = *hosts.pod();
  const MeshShape& mesh = pod.shape;
  const DType compute = compute_type(settings);
  xla::arrange(mesh.size(Axis::dp), mesh.size(Axis::fsdp), mesh.size(Axis::sp), mesh.size(Axis::tp),
               compute);
  XlaKernels::Options options{pod.rows(), mesh.size(Axis::tp), model.hidden};
  options.uses_flash = tries_pallas(settings, model, mesh.size(Axis::sp)) &&
                       std::ranges::all_of(distinct_head_sizes(model), [&](const HeadSizes& sizes) {
                         return passes_flash_check(options, sizes.head_dim, compute, hosts);
                       });
  return XlaKernels(options);
}

class XlaBackend final : public Backend {
 public:
  using Backend::Backend;

  MemoryRoom room(const ComputeSettings& settings) const override {
    if (hardware().least_room.most > 0) return hardware().least_room;
    if (!settings.memory_limit) {
      reject(
          "weft does not know the memory of a TPU {}.\nGive the memory of one device, as in "
          "--memory_limit 32GB.",
          tpus_.kind);
    }
    return {settings.memory_limit->bytes, settings.memory_limit->bytes};
  }

  void check_model(const Architecture& model) const override { check_model_for_tpus(model); }

  bool supports_quantized_weights() const override { return false; }

  /// A rank is a host. The hosts only exchange files' bytes and scalars, along fsdp.
  Mesh make_mesh(const MeshShape& shape, ProcessGroup& process_group) const override {
    const Mesh hosts =
        Backend::make_mesh(MeshShape({1, process_group.size(), 1, 1}), process_group);
    return hosts.with(
        std::make_shared<const Pod>(Pod{shape, hardware().tpus_of_ranks, process_group.rank()}));
  }

  const Kernels& prepare_kernels(const ComputeSettings& settings, const Architecture& model,
                                 const Mesh& mesh, const TensorBudget& /*budget*/) const override {
    prepare_cpu(hardware().threads);
    static const XlaKernels kernels = prepare_pod(settings, model, mesh);
    return kernels;
  }

  double peak_flops(const Kernels& /*kernels*/, DType compute) const override {
    if (const TpuModel* chip = tpu_named(tpus_.kind).model)
      return tpus_.count * chip->rate_in(compute != at::kFloat);
    // The stand-in for a TPU computes on the host's CPU.
    return tpus_.is_real ? NAN : measure_matmul_rate(cpu_kernels(), compute, 1024);
  }

  std::string describe_devices(int /*ranks*/) const override {
    return tpus_.is_real ? "a TPU " + tpus_.kind : fmt::format("XLA's {} plugin", tpus_.kind);
  }

  std::string describe_ranks(int ranks, const std::string& hosts) const override {
    return ranks == 1 ? "1 device" : fmt::format("{} devices{}", ranks, hosts);
  }

  std::string describe_attention(const ComputeSettings& settings, const Architecture& model,
                                 int sp) const override {
    if (!tries_pallas(settings, model, sp)) return "blockwise attention";
    const bool has_window = std::ranges::any_of(
        attention_layers(model), [](const auto& layer) { return layer.window.has_value(); });
    return has_window ? "Pallas' flash attention, or blockwise attention for examples longer "
                        "than a layer's window"
                      : "Pallas' flash attention";
  }

  Names notes(const ComputeSettings& /*settings*/) const override {
    if (!tpus_.is_real) {
      return {fmt::format("XLA's {} plugin is a stand-in for a TPU: the same programs, slowly",
                          tpus_.kind),
              "it cannot read compiled programs back, so every launch recompiles"};
    }
    if (tpus_.cache.empty())
      return {"the user's cache cannot be written, so every launch recompiles"};
    return {"the first steps compile their programs, which are cached in " + tpus_.cache};
  }

 private:
  const xla::Devices& tpus_ = *hardware().tpus;
};

}  // namespace

// The compiler would get a loop over every chunk of tokens, unrolled.
void check_model_for_tpus(const Architecture& model) {
  if (model.adapter.is_dora)
    reject("DoRA does not work on TPUs.\nUse plain LoRA, or GPUs or CPUs.");
  if (!model.has_recurrent_layers()) return;
  reject(
      "{} has recurrent or convolution layers, which weft does not run on TPUs.\nUse GPUs or CPUs.",
      model.family);
}

std::unique_ptr<Backend> make_xla_backend(ClusterHardware hardware) {
  return std::make_unique<XlaBackend>(std::move(hardware));
}

}  // namespace weft
