#pragma once

#include <cmath>
#include <cstdint>
#include <string_view>
#include <vector>

namespace weft {

/// Whether this program could compute on a TPU if there were one.
bool is_built_for_tpus();

/// Whether this host has a TPU, or PJRT_DEVICE names something in its place. It claims nothing.
bool has_xla_devices();

/// A generation of TPUs, by what XLA counts as one device: a core, or a chip of fused cores.
struct TpuModel {
  std::string_view generation;
  double gigabytes;
  double rate;  ///< FLOP/s of products in bfloat16
  /// The number in a name such as v4-8 counts cores up to v5p, and chips in the others.
  int counted_per_device;

  int64_t bytes() const { return std::llround(1e9 * gigabytes); }
  /// A product in float32 takes six passes.
  double rate_in(bool bfloat16) const { return bfloat16 ? rate : rate / 6; }
};

const std::vector<TpuModel>& known_tpus();

/// What a name such as "v3-8" stands for. The model is null for any other text.
struct TpuSlice {
  const TpuModel* model = nullptr;
  int devices = 0;
};
TpuSlice tpu_named(std::string_view name);

}  // namespace weft
