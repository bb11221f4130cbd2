#include "weft/train/finite_weights.h"

#include <cmath>

#include <ATen/ops/tensor.h>

namespace weft {
namespace {

/// Checking the sum is faster, but finite values can overflow it, so a hit is checked elementwise.
bool has_non_finite(const Tensor& values) {
  return values.numel() > 0 && values.is_floating_point() &&
         !std::isfinite(values.sum().item<float>()) && !values.isfinite().all().item<bool>();
}

bool has_non_finite(const Parameter& parameter) {
  if (!parameter.tiling) return has_non_finite(parameter.value);
  return std::ranges::any_of(parameter.tiling->download(parameter.value),
                             [](const Piece& piece) { return has_non_finite(piece.values); });
}

}  // namespace

std::vector<std::string> non_finite_tensors(const Decoder& decoder, const Mesh& mesh) {
  const std::vector<Parameter> parameters = decoder.saved_parameters();
  std::vector<int64_t> own;
  own.reserve(parameters.size());
  for (const Parameter& parameter : parameters) own.push_back(has_non_finite(parameter) ? 1 : 0);
  const Tensor anywhere = mesh.stack(at::tensor(at::IntArrayRef(own), at::kLong)).any(0);
  std::vector<std::string> names;
  for (int64_t index = 0; index < std::ssize(parameters); ++index) {
    if (anywhere[index].item<bool>()) names.push_back(parameters[index].stored.name);
  }
  return names;
}

}  // namespace weft
