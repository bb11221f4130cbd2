#include "weft/passes/weight_prefetcher.h"

#include "weft/base/profile.h"

namespace weft {
namespace {

void wait_for(Pending<void>& pending) {
  if (pending) std::exchange(pending, nullptr)();
}

template <typename Item>
std::vector<Item> picked(const std::vector<Item>& all, const std::vector<size_t>& places) {
  std::vector<Item> some;
  some.reserve(places.size());
  for (const size_t place : places) some.push_back(all[place]);
  return some;
}

/// A single process gathers nothing, and only converts dtypes.
Profile::Section gathering(const Mesh& mesh, Profile::Kind kind) {
  if (mesh.shape().ranks() == 1) return Profile::Section("converting weights");
  return Profile::Section("gathering weights", kind);
}

std::optional<Profile::Section> reducing(const Mesh& mesh, Profile::Kind kind) {
  if (mesh.shape().ranks() == 1) return std::nullopt;
  return std::make_optional<Profile::Section>("reducing gradients", kind);
}

}  // namespace

WeightPrefetcher::WeightPrefetcher(Decoder& decoder, std::vector<WeightGroup> order)
    : decoder_(decoder), order_(std::move(order)) {
  if (decoder_.mesh().pod() != nullptr) return;
  const auto section = gathering(decoder_.mesh(), Profile::Kind::waiting);
  readying_ = make_ready(order_.front());
  prefetch();
}

WeightPrefetcher::Ready WeightPrefetcher::make_ready(const WeightGroup& group) {
  const Mesh& mesh = decoder_.mesh();
  std::vector<Stored> weights;
  Tensors host_tensors;
  std::vector<size_t> outdated;
  for (const size_t place : group) {
    Weight& weight = decoder_.weight(place);
    const Stored& stored = weights.emplace_back(weight.stored(decoder_.compute_type()));
    if (weight.take_change() && stored.fused_layout->is_replicated(mesh.shape()))
      outdated.push_back(host_tensors.size());
    host_tensors.push_back(stored.flat);
  }
  if (host_tensors.front().device() == decoder_.device()) {
    return [this, group, wait = refresh(mesh, picked(weights, outdated))] {
      wait();
      std::vector<Stored> converted;
      for (const size_t place : group)
        converted.push_back(
            decoder_.weight(place).converted(decoder_.compute_type(), decoder_.kernels()));
      return converted;
    };
  }
  const HostOffloader& offloader = decoder_.offloader();
  return [=, &mesh, &offloader, arrival = offloader.fetch(host_tensors)]() mutable {
    const Tensors fetched = arrival();
    for (size_t index = 0; index < weights.size(); ++index) weights[index].flat = fetched[index];
    // Only the device's copy can be refreshed, and it is then copied back to the host.
    refresh(mesh, picked(weights, outdated))();
    offloader.put_back(picked(fetched, outdated), picked(host_tensors, outdated))();
    return weights;
  };
}

void WeightPrefetcher::prefetch() {
  if (next_ == order_.size()) return;
  gathering_ = gather(decoder_.mesh(), std::exchange(readying_, nullptr)());
  if (next_ + 1 < order_.size()) readying_ = make_ready(order_[next_ + 1]);
}

void WeightPrefetcher::release() {
  for (; first_held_ < next_; ++first_held_) {
    for (const size_t place : order_[first_held_]) decoder_.weight(place).release();
  }
}

// The compiler may start gathering a group once the previous one is in use, and no earlier.
void WeightPrefetcher::advance_on_pod(const Tensor& input) {
  release();
  for (const size_t place : order_[next_++]) {
    decoder_.weight(place).hold_gathered(decoder_.compute_type(), last_input_);
  }
  if (input.defined()) last_input_ = input.detach();
}

void WeightPrefetcher::advance(const Tensor& input) {
  if (decoder_.mesh().pod() != nullptr) {
    advance_on_pod(input);
    return;
  }
  const auto section = gathering(decoder_.mesh(), Profile::Kind::collective);
  release();
  hold_next();
}

void WeightPrefetcher::hold_all() {
  const auto section = gathering(decoder_.mesh(), Profile::Kind::collective);
  while (next_ < order_.size()) hold_next();
}

void WeightPrefetcher::hold_next() {
  const Tensors used = std::exchange(gathering_, nullptr)();
  const WeightGroup& group = order_[next_++];
  for (size_t index = 0; index < group.size(); ++index) {
    decoder_.weight(group[index]).hold(used[index]);
  }
  prefetch();
}

void WeightPrefetcher::open_gradients(const WeightGroup& group) {
  const auto section = reducing(decoder_.mesh(), Profile::Kind::waiting);
  for (const size_t place : group) decoder_.weight(place).open_gradient(decoder_.mesh());
}

void WeightPrefetcher::advance_gradients() {
  wait_for(settling_);
  wait_for(reducing_);
  settling_ = settle(decoder_.mesh(), std::exchange(to_settle_, {}));
}

void WeightPrefetcher::reduce_gradients(const WeightGroup& group, bool complete) {
  const auto section = reducing(decoder_.mesh(), Profile::Kind::collective);
  advance_gradients();
  std::vector<Stored> gradients;
  Tensors accumulators;
  for (const size_t place : group) {
    if (decoder_.weight(place).is_frozen()) continue;
    if (decoder_.mesh().pod() != nullptr) {
      decoder_.weight(place).reduce_gradient();
      continue;
    }
    gradients.push_back(decoder_.weight(place).stored_gradient(decoder_.reduce_type()));
    accumulators.push_back(decoder_.weight(place).close_gradient());
  }
  reducing_ = reduce(decoder_.mesh(), gradients, accumulators);
  if (complete) to_settle_ = std::move(gradients);
}

void WeightPrefetcher::finish() {
  const auto section = reducing(decoder_.mesh(), Profile::Kind::waiting);
  advance_gradients();
  wait_for(settling_);
}

}  // namespace weft
