#include "weft/step/weight_traffic.h"

namespace weft {

WeightTraffic::WeightTraffic(Decoder& decoder, std::vector<WeightGroup> order)
    : decoder_(decoder), order_(std::move(order)) {
  prefetch();
}

void WeightTraffic::prefetch() {
  if (next_ == order_.size()) return;
  std::vector<Gather> tensors;
  for (const size_t place : order_[next_]) {
    tensors.push_back(decoder_.weight(place).to_gather(decoder_.compute_type()));
  }
  gathering_ = decoder_.mesh().gather(std::move(tensors));
}

void WeightTraffic::release() {
  if (next_ == 0) return;
  for (const size_t place : order_[next_ - 1]) decoder_.weight(place).release();
}

void WeightTraffic::advance() {
  release();
  const Tensors wholes = std::exchange(gathering_, nullptr)();
  const WeightGroup& group = order_[next_++];
  for (size_t index = 0; index < group.size(); ++index) {
    decoder_.weight(group[index]).hold(wholes[index]);
  }
  prefetch();
}

void WeightTraffic::open_gradients(const WeightGroup& group) {
  for (const size_t place : group) decoder_.weight(place).open_gradient(decoder_.mesh());
}

void WeightTraffic::reduce_gradients(const WeightGroup& group) {
  finish();
  std::vector<Reduce> tensors;
  for (const size_t place : group) tensors.push_back(decoder_.weight(place).close_gradient());
  reducing_ = decoder_.mesh().reduce(std::move(tensors));
}

void WeightTraffic::finish() {
  if (reducing_) std::exchange(reducing_, nullptr)();
}

}  // namespace weft
