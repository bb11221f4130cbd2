#include "weft/model/shared_tensors.h"

#include "weft/kernels/autograd.h"

namespace weft {

Tensor SharedTensors::publish(const std::string& name, const Tensor& value, const Tensor& carrier) {
  // A recomputed block publishes again, after the gradient has been summed.
  std::shared_ptr<Entry>& entry = entries_[name];
  if (!entry) entry = std::make_shared<Entry>();
  entry->value = value.detach();
  const auto backward = [entry](const Tensors& gradients) {
    return Tensors{gradients[0], std::exchange(*entry, {}).gradient};
  };
  return with_backward({carrier, value}, {carrier.detach()}, backward)[0];
}

Tensor SharedTensors::read(const std::string& name, bool differentiates,
                           const std::function<Tensor(const Tensor&)>& view) const {
  const std::shared_ptr<Entry>& entry = entries_.at(name);
  Tensor part = view(entry->value);
  if (!differentiates) return part;
  const auto backward = [entry, view](const Tensors& gradients) {
    Tensor& sum = entry->gradient;
    if (!sum.defined()) sum = entry->value.new_zeros(entry->value.sizes(), at::kFloat);
    view(sum).add_(gradients[0]);
    return Tensors(1);
  };
  return with_backward({part.new_empty({0}).requires_grad_()}, {part}, backward)[0];
}

}  // namespace weft
