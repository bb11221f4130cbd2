#include "weft/train/utilization.h"

#include <ATen/ops/full.h>
#include <ATen/ops/ones.h>

#include "weft/base/stopwatch.h"
#include "weft/kernels/cuda/gpu.h"
#include "weft/kernels/xla/chips.h"

namespace weft {
namespace {

/// After a step of this many seconds, the time of one more matmul is negligible.
constexpr double long_step = 2;

double measure_matmul_rate(const Decoder& decoder, int attempts) {
  // XLA's stand-in for a TPU computes on the host's CPU.
  const Kernels& kernels = decoder.device().is_xla() ? cpu_kernels() : decoder.kernels();
  const at::Device device = kernels.device();
  const int64_t size = device.is_cpu() ? 1024 : 4096;
  const Tensor matrix = at::ones({size, size}, at::device(device).dtype(decoder.compute_type()));
  double fastest = INFINITY;
  for (int attempt = 0; attempt < attempts; ++attempt) {
    wait_for_device(device);
    const Stopwatch stopwatch;
    kernels.linear(matrix, matrix, {});
    wait_for_device(device);
    fastest = std::min(fastest, stopwatch.seconds());
  }
  return 2.0 * size * size * size / fastest;
}

double peak_rate(const Decoder& decoder) {
  if (decoder.device().is_xla()) {
    if (const TpuModel* chip = tpu_named(xla::devices().kind).model) {
      return xla::devices().count * chip->rate_in(decoder.compute_type() != at::kFloat);
    }
    if (xla::devices().is_real) return NAN;
  }
  const GpuModel* gpu_spec = own_gpu() != nullptr ? model_of(own_gpu()->gpu_spec()) : nullptr;
  const double published =
      gpu_spec != nullptr ? gpu_spec->rate(decoder.compute_type() != at::kFloat) : 0;
  return published > 0 ? published : measure_matmul_rate(decoder, 3);
}

}  // namespace

Utilization::Utilization(Decoder& decoder) : decoder_(decoder), own_peak_(peak_rate(decoder)) {
  const Architecture& model = decoder.architecture();
  const WeightTable& table = decoder.table();
  // A frozen weight saves one of the three matmuls.
  const auto flops_at = [&](size_t place) {
    double elements = 0;
    for (const StoredTensor& part : table.specs[place]) elements += part.elements();
    return elements * (decoder.weight(place).is_frozen() ? 4 : 6);
  };
  const auto flops_of = [&](const LinearTotals& linears) {
    double flops = 0;
    for (const size_t place : linears.weights) flops += flops_at(place);
    return flops;
  };
  for (int64_t layer = 0; layer < model.layers(); ++layer) {
    for (size_t index = 0; index < model.blocks[layer].size(); ++index) {
      const Sublayer* sublayer = model.blocks[layer][index].sublayer.get();
      const BranchWeights& weights = table.blocks[layer][index];
      per_token_ += flops_of(weights.dense) + sublayer->active_share() * flops_of(weights.experts);
      ++uses_[sublayer];
    }
  }
  per_target_ = flops_at(table.head);
}

double Utilization::of_step(const Examples& examples, const Rows& rows, double seconds) {
  double flops = 0;
  for (const int64_t index : examples.in_rows(rows)) {
    const TokenEntry& example = examples.entry(index);
    flops += per_token_ * example.length + per_target_ * example.targets;
    for (const double length : {example.rejected, example.length - example.rejected}) {
      // The backward pass costs twice as much as the forward pass.
      for (const auto& [sublayer, uses] : uses_)
        flops += 3 * uses * sublayer->sequence_flops(length, 1);
    }
  }
  // A shared machine may have been slow during the first measurement.
  if (seconds > long_step && decoder_.device().is_cpu())
    own_peak_ = std::max(own_peak_, measure_matmul_rate(decoder_, 1));
  const Tensor peaks = decoder_.mesh().stack(at::full({}, own_peak_, at::kDouble));
  return flops / seconds / peaks.sum().item<double>();
}

}  // namespace weft
