#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

/// A GPU, as its driver describes it.
struct GpuInfo {
  std::string name;
  std::string uuid;
  int capability = 0;  ///< such as 86 for 8.6
  int64_t memory = 0;

  bool has_bfloat16() const { return capability >= 80; }
};

/// The GPUs that this process may use, in CUDA's order. It claims none of them.
const std::vector<GpuInfo>& visible_gpus();

/// Says whether the build or the machine is why there are no GPUs, and gives the remedy.
std::string why_no_gpus();

/// Whether the host has an NVIDIA driver that this build cannot use.
bool has_unusable_gpus();

/// Whether this program could compute on a GPU if there were one.
bool is_built_for_gpus();

/// A GPU model's published figures. Rates are FLOP/s of dense matmuls with float32 accumulation.
struct GpuModel {
  double rate(bool in_bfloat16) const { return in_bfloat16 ? bfloat16_rate : float32_rate; }

  std::string_view key;      ///< for the setting `gpu`
  std::string_view in_name;  ///< a part of the name that the driver gives
  double gigabytes;
  double bfloat16_rate;  ///< 0 without bfloat16 support
  double float32_rate;
  bool has_nvlink = false;
};

const std::vector<GpuModel>& known_gpus();

/// Null for an unknown GPU.
const GpuModel* model_of(const GpuInfo& gpu_info);

}  // namespace weft
