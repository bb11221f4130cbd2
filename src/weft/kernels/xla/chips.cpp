#include "weft/kernels/xla/chips.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "weft/kernels/xla/python.h"

namespace weft {
namespace {

std::string first_word_of(const std::filesystem::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

/// Google's network cards and disks have the same vendor. scripts/environment.sh has this list too.
bool is_tpu_chip(const std::filesystem::path& device) {
  constexpr std::array chips{"0x0027", "0x0056", "0x005e", "0x0062", "0x0063", "0x006f", "0x0076"};
  return first_word_of(device / "vendor") == "0x1ae0" &&
         std::ranges::count(chips, first_word_of(device / "device")) > 0;
}

}  // namespace

bool is_built_for_tpus() { return *xla::python_paths.prefix != '\0'; }

bool has_xla_devices() {
  if (const char* plugin = std::getenv("PJRT_DEVICE"); plugin != nullptr && *plugin != '\0') {
    return true;
  }
  std::error_code ignored;
  return std::ranges::any_of(std::filesystem::directory_iterator("/sys/bus/pci/devices", ignored),
                             is_tpu_chip);
}

const std::vector<TpuModel>& known_tpus() {
  static const std::vector<TpuModel> models{
      {"v2", 8.6, 22.5e12, 1},  {"v3", 17.2, 61.5e12, 1}, {"v4", 34.4, 275e12, 2},
      {"v5e", 17.2, 197e12, 1}, {"v5p", 103, 459e12, 2},  {"v5litepod", 17.2, 197e12, 1},
      {"v6e", 34.4, 918e12, 1},
  };
  return models;
}

TpuSlice tpu_named(std::string_view name) {
  const size_t dash = name.find('-');
  const auto model = std::ranges::find(known_tpus(), name.substr(0, dash), &TpuModel::generation);
  if (dash == std::string_view::npos || model == known_tpus().end()) return {};
  int counted = 0;
  const char* end = name.data() + name.size();
  if (std::from_chars(name.data() + dash + 1, end, counted).ptr != end) return {};
  if (counted < 1 || counted > 1 << 16 || counted % model->counted_per_device != 0) return {};
  return {&*model, counted / model->counted_per_device};
}

}  // namespace weft
