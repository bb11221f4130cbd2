#include "weft/backend/backend.h"

#include <ATen/ops/ones.h>

#include "weft/backend/backends.h"
#include "weft/base/stopwatch.h"
#include "weft/kernels/device.h"
#include "weft/kernels/streams.h"
#include "weft/model/layers/self_attention.h"

namespace weft {

void Backend::resolve_dtype(ComputeSettings& settings) const {
  if (settings.dtype == "auto") settings.dtype = dtype_choice(hardware_.all_multiply_bfloat16);
}

Mesh Backend::make_mesh(const MeshShape& shape, ProcessGroup& process_group) const {
  // NCCL limits every pair in a group to the slowest pair's channel count, so the group for
  // activations is kept small.
  const int neighbours = shape.size(activation_axes);
  const MeshCoordinate place{shape, process_group.rank()};
  std::vector<Communicator::Group> groups;
  groups.reserve(weight_group_axes.size());
  for (const Axes& axes : weight_group_axes) groups.push_back(place.ranks_along(axes));
  Communicator* weights = process_group.gpu_communicator("weights", process_group.size(), groups);
  if (neighbours == 1) return {place, weights, weights};
  return {
      place, weights,
      process_group.gpu_communicator("activations", neighbours, {place.ranks_along({Axis::tp})})};
}

std::string Backend::describe_ranks(int ranks, const std::string& hosts) const {
  return ranks == 1 ? "1 process" : fmt::format("{} processes{}", ranks, hosts);
}

std::string Backend::describe_attention(const ComputeSettings& settings,
                                        const Architecture& /*model*/, int /*sp*/) const {
  return settings.attn_mechanism == "vanilla" ? "vanilla attention" : "flash attention";
}

std::unique_ptr<Backend> open_backend(const ProcessGroup& process_group) {
  ClusterHardware hardware(process_group);
  if (process_group.placement().on_tpus) return make_xla_backend(std::move(hardware));
  if (process_group.placement().on_gpus) return make_cuda_backend(std::move(hardware));
  return make_cpu_backend(std::move(hardware));
}

DType compute_type(const ComputeSettings& settings) {
  const bool is_bfloat16 =
      settings.dtype == "auto" ? cpu_multiplies_bfloat16() : settings.dtype == "bfloat16";
  return is_bfloat16 ? at::kBFloat16 : at::kFloat;
}

double measure_matmul_rate(const Kernels& kernels, DType compute, int64_t size) {
  const at::Device device = kernels.device();
  const Tensor matrix = at::ones({size, size}, at::device(device).dtype(compute));
  double fastest = INFINITY;
  for (int attempt = 0; attempt < 3; ++attempt) {
    wait_for_device(device);
    const Stopwatch stopwatch;
    kernels.linear(matrix, matrix, {});
    wait_for_device(device);
    fastest = std::min(fastest, stopwatch.seconds());
  }
  return 2.0 * size * size * size / fastest;
}

bool alters_attention_scores(const Architecture& model) {
  return !model.alibi_slopes.empty() ||
         std::ranges::any_of(attention_layers(model),
                             [](const auto& layer) { return layer.soft_cap.has_value(); });
}

}  // namespace weft
