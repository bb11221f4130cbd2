#pragma once

#include <cmath>
#include <cstdint>
#include <string_view>
#include <vector>

namespace weft {

/// Whether this build supports TPUs.
bool is_built_for_tpus();

/// Whether this host has a TPU, or PJRT_DEVICE is set. Does not claim any device.
bool has_xla_devices();

/// A TPU generation. The figures are per XLA device, which is a core or a chip of fused cores.
struct TpuModel {
  std::string_view generation;
  double gigabytes;
  double rate;  ///< FLOP/s of bfloat16 matmuls
  /// The number in a name such as v4-8 counts cores up to v5p, and chips in the others.
  int counted_per_device;

  int64_t bytes() const { return std::llround(1e9 * gigabytes); }
  /// A float32 matmul takes six bfloat16 passes.
  double rate_in(bool bfloat16) const { return bfloat16 ? rate : rate / 6; }
};

const std::vector<TpuModel>& known_tpus();

/// The result of parsing a name such as "v3-8". `model` is null for any other text.
struct TpuSlice {
  const TpuModel* model = nullptr;
  int devices = 0;
};
TpuSlice tpu_named(std::string_view name);

}  // namespace weft
