#include "weft/kernels/kernels.h"

namespace weft {

const std::vector<Range>& RowGroups::ranges() const {
  if (!ranges_.empty()) return ranges_;
  const Tensor on_host = ends_.cpu();
  for (const int32_t end : std::span(on_host.const_data_ptr<int32_t>(), on_host.numel()))
    ranges_.push_back({ranges_.empty() ? 0 : ranges_.back().end, end});
  return ranges_;
}

Tensor Kernels::scaled_activate(const Tensor& x, const Tensor& scales, Activation activation,
                                bool gated) const {
  return activate(x, activation, gated).mul_(scales.unsqueeze(1));
}

std::pair<Tensor, Tensor> Kernels::scaled_activate_backward(const Tensor& gradient, const Tensor& x,
                                                            const Tensor& scales,
                                                            Activation activation,
                                                            bool gated) const {
  const Tensor scaled = gradient.mul(scales.unsqueeze(1)).to(gradient.scalar_type());
  return {activate_backward(scaled, x, activation, gated),
          activate(x, activation, gated).mul_(gradient).sum(1, /*keepdim=*/false, at::kFloat)};
}

}  // namespace weft
