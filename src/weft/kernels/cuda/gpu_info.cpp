#include "weft/kernels/cuda/gpu_info.h"

#include <algorithm>
#include <cctype>

namespace weft {
namespace {

/// Matches whole words, so that "A10" is not found in "A100", nor "A40" in "A4000".
bool has_words(std::string_view name, std::string_view words) {
  const size_t start = name.find(words);
  if (start == std::string_view::npos) return false;
  const auto is_inside_a_word = [&](size_t place) {
    return place < name.size() && std::isalnum(static_cast<unsigned char>(name[place])) != 0;
  };
  return !is_inside_a_word(start - 1) && !is_inside_a_word(start + words.size());
}

}  // namespace

// The order matters: the first match is used.
const std::vector<GpuModel>& known_gpus() {
  static const std::vector<GpuModel> models{
      {"t4", "T4", 15, 0, 8.1e12},
      {"a10", "A10", 23, 125e12, 31.2e12},
      {"a10g", "A10G", 23, 70e12, 31.5e12},
      {"a30", "A30", 24, 165e12, 10.3e12},
      {"a40", "A40", 47, 149.7e12, 37.4e12},
      {"a100", "A100", 80, 312e12, 19.5e12, true},
      {"a100-40gb", "A100", 40, 312e12, 19.5e12, true},
      {"l4", "L4", 23, 121e12, 30.3e12},
      {"l40", "L40", 47, 181e12, 90.5e12},
      {"l40s", "L40S", 47, 362e12, 91.6e12},
      {"rtx-a6000", "RTX A6000", 48, 154.8e12, 38.7e12},
      {"rtx-6000-ada", "RTX 6000 Ada", 48, 364.2e12, 91.1e12},
      {"rtx-3090", "RTX 3090", 24, 71e12, 35.6e12},
      {"rtx-4090", "RTX 4090", 24, 165.2e12, 82.6e12},
      {"rtx-5090", "RTX 5090", 32, 209.5e12, 104.8e12},
      {"h100-pcie", "H100 PCIe", 80, 756e12, 51.2e12},
      {"h100-nvl", "H100 NVL", 94, 835e12, 60e12, true},
      {"h100", "H100", 80, 989.4e12, 66.9e12, true},
      {"h200-nvl", "H200 NVL", 141, 835e12, 60e12, true},
      {"h200", "H200", 141, 989.4e12, 66.9e12, true},
      {"b200", "B200", 180, 2250e12, 75e12, true},
  };
  return models;
}

const GpuModel* model_of(const GpuInfo& gpu_info) {
  // These have a full GPU's name, but only some of its cores.
  for (const char* lesser : {"Laptop", "MIG"}) {
    if (has_words(gpu_info.name, lesser)) return nullptr;
  }
  const auto found = std::ranges::find_if(
      known_gpus(), [&](const GpuModel& model) { return has_words(gpu_info.name, model.in_name); });
  return found != known_gpus().end() ? &*found : nullptr;
}

}  // namespace weft
