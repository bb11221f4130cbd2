#include "weft/model/layers/state_passing.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/eye.h>

#include "weft/kernels/autograd.h"

namespace weft {
namespace {

std::span<const int64_t> positions_on_host(const TokenPositions& places) {
  const Tensor& positions = places.readable()->positions;
  return {positions.const_data_ptr<int64_t>(), static_cast<size_t>(positions.numel())};
}

bool continues_example(const TokenPositions& places) {
  const std::span<const int64_t> positions = positions_on_host(places);
  return !positions.empty() && positions.front() != 0;
}

Tensor zero_state(const Recurrence& input) {
  return input.v.new_zeros({input.v.size(1), input.k.size(2), input.v.size(2)}, at::kFloat);
}

}  // namespace

Tensor rows_of_earlier_ranks(const Tensor& x, int64_t count, const ForwardContext& context) {
  const Mesh* mesh = &context.ops.mesh();
  const int own = mesh->index(Axis::sp);
  const int64_t rows = std::min(count, x.size(0));
  const Tensor last =
      at::constant_pad_nd(x.narrow(0, x.size(0) - rows, rows), {0, 0, count - rows, 0});
  const auto backward = [mesh, own](const Tensors& gradients) {
    return Tensors{mesh->sum(gradients[0].clone(), Axis::sp)()[own]};
  };
  const Tensor all = with_backward({last}, {mesh->stack(last.detach(), {Axis::sp})}, backward)[0];
  // The first rank uses these rows too, so that every rank's backward pass has the collective.
  Tensors pieces{all[0]};
  for (int rank = 0; rank < own; ++rank)
    pieces.push_back(all[rank].slice(
        0, std::max<int64_t>(0, count - context.pass.shards[rank].positions.size(1))));
  const Tensor joined = at::cat(pieces);
  return joined.narrow(0, joined.size(0) - count, count);
}

StatePassing::StatePassing(const ForwardContext& context)
    : mesh_(&context.ops.mesh()), kernels_(&context.ops.kernels()) {
  const std::vector<TokenPositions>& shards = context.pass.shards;
  is_needed_ = std::any_of(shards.begin() + 1, shards.end(), continues_example);
  if (!is_needed_) return;
  const size_t next = mesh_->index(Axis::sp) + 1;
  const std::span<const int64_t> positions = positions_on_host(context.places());
  const int64_t tokens = std::ssize(positions);
  from_earlier_ = {0, std::ranges::find(positions, 0) - positions.begin()};
  if (next < shards.size() && continues_example(shards[next]))
    to_later_ = {std::max<int64_t>(0, tokens - 1 - positions.back()), tokens};
}

Tensor StatePassing::find_transition(Recurrence input) const {
  const int64_t heads = input.v.size(1);
  const int64_t key_dim = input.k.size(2);
  const Tensor identity = at::eye(key_dim, input.beta.options());
  if (!input.is_delta_rule) return input.log_decay.sum(0).exp().view({heads, 1, 1}).mul(identity);
  input.v = input.v.new_zeros({input.v.size(0), heads, key_dim});
  input.state = identity.expand({heads, -1, -1}).contiguous();
  return kernels_->scan(input).state;
}

Tensor StatePassing::compose(const Tensor& own, bool is_backward) const {
  const int64_t key_dim = own.size(1);
  const Tensor transition =
      transition_.defined() ? transition_ : own.new_zeros({own.size(0), key_dim, key_dim});
  const Tensor all =
      mesh_->stack(at::cat({is_backward ? transition.mT() : transition, own}, 2), {Axis::sp});
  Tensor state = own.new_zeros(own.sizes());
  const int64_t step = is_backward ? -1 : 1;
  for (int64_t rank = is_backward ? all.size(0) - 1 : 0; rank != mesh_->index(Axis::sp);
       rank += step)
    state = all[rank].slice(2, key_dim).baddbmm(all[rank].slice(2, 0, key_dim), state);
  return state.contiguous();
}

Tensor StatePassing::first_state(const Recurrence& input) {
  Tensor zeros = zero_state(input);
  if (!is_needed_) return zeros;
  if (!to_later_.empty() && to_later_ == from_earlier_) transition_ = find_transition(input);
  return compose(kernels_->scan(input.part(to_later_, zeros)).state, /*is_backward=*/false);
}

Tensor StatePassing::last_state_gradient(const Tensor& output_gradient,
                                         const Recurrence& input) const {
  Tensor zeros = zero_state(input);
  if (!is_needed_) return zeros;
  const RecurrenceGradients own = kernels_->scan_backward(
      {rows_of(output_gradient, from_earlier_), zeros}, input.part(from_earlier_, zeros));
  return compose(own.state, /*is_backward=*/true);
}

}  // namespace weft
