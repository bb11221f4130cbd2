#include "weft/optim/adafactor.h"

#include <cmath>

#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/stack.h>

#include "weft/base/error.h"
#include "weft/kernels/tracing.h"

namespace weft {
namespace {

// transformers' defaults, which its Trainer does not change.
constexpr double least_square = 1e-30;
constexpr double decay_exponent = -0.8;
constexpr double largest_root_mean_square = 1;

Tensor as_rows(const Tensor& x) { return x.dim() == 2 ? x : x.flatten().unsqueeze(0); }

/// Pads or truncates. On a pod, weights are padded with zeros that have no entries in the state.
Tensor with_size(const Tensor& vector, int64_t size) {
  return vector.size(0) == size ? vector : at::constant_pad_nd(vector, {0, size - vector.size(0)});
}

}  // namespace

Adafactor::Adafactor(std::vector<Parameter> parameters, const Mesh& mesh,
                     const OptimizerKernels& kernels, const OptimizerOptions& options)
    : Optimizer(std::move(parameters), mesh, kernels, options) {
  int64_t size = 0;
  const auto next_side = [&](int64_t length, Range owned) {
    const int64_t first = std::exchange(size, size + length);
    return Side{{first, size}, owned.shifted(first)};
  };
  for (const Parameter& weight : trained()) {
    const Shape& shape = weight.stored.shape;
    // A convolution's kernel is [channels, 1, taps]. transformers factors its last two dimensions,
    // which is the rule for a vector.
    const bool is_kernel = shape.size() == 3 && shape[1] == 1 &&
                           shape_of(weight.box).back() == shape[2] && weight.box[1].size() == 1;
    if (shape.size() > 2 && !is_kernel) {
      reject("Adafactor cannot train {}, which has {} dimensions. Use --optimizer adamw or lion.",
             weight.stored.name, shape.size());
    }
    const Side rows = weight.stored.is_matrix() ? next_side(shape.front(), weight.box.front())
                                                : next_side(1, {0, 1});
    const Range channels = weight.box.front();
    const Side columns = is_kernel ? next_side(weight.stored.elements(),
                                               {channels.begin * shape[2], channels.end * shape[2]})
                                   : next_side(shape.back(), weight.box.back());
    slots_.push_back({rows, columns, weight.gradient});
  }
  moments_ = zero_accumulators(kernels.device(), size, at::kFloat);
  for (size_t index = 0; index < slots_.size(); ++index) {
    const StoredTensor& weight = trained()[index].stored;
    if (weight.is_matrix()) expose("exp_avg_sq_row", weight, slots_[index].rows.all);
    expose(weight.is_matrix() ? "exp_avg_sq_col" : "exp_avg_sq", weight, slots_[index].columns.all);
  }
}

void Adafactor::expose(const std::string& kind, StoredTensor weight, Range moments) {
  weight.shape = {moments.size()};
  const Layout& layout = layouts_.emplace_back(Layout{weight.shape});
  const Box owned = layout.owned(mesh().place());
  if (const Pod* pod = mesh().pod()) {
    const Tiling tiling(*pod, layout.shape, {});
    copies_.emplace_back(moments, tiling.zeros(at::kFloat));
    add_state(kind, {std::move(weight), &layout, owned, copies_.back().second, {}, tiling});
    return;
  }
  add_state(kind, {std::move(weight), &layout, owned,
                   rows_of(moments_, owned.front().shifted(moments.begin))});
}

void Adafactor::share_loaded_state() {
  for (const auto& [places, copy] : copies_) rows_of(moments_, places).copy_(copy);
  run_traced(kernels().device());
  // Each rank has loaded its own shard, and has zeros elsewhere.
  sum_over_ranks(moments_);
}

void Adafactor::sum_over_ranks(const Tensor& tensor) const {
  for (const Axis axis : all_axes) mesh().sum(tensor, axis)();
}

void Adafactor::update_moments(const Scalars& scalars) {
  const Tensor means = moments_.new_zeros(moments_.sizes());
  for (const auto& [rows, columns, gradient] : slots_) {
    const RowsAndColumns sums =
        kernels().row_and_column_squares(as_rows(gradient), scalars.gradient_scale);
    rows_of(means, rows.owned)
        .add_(with_size(sums.rows, rows.owned.size()), 1.0 / columns.all.size());
    rows_of(means, columns.owned)
        .add_(with_size(sums.columns, columns.owned.size()), 1.0 / rows.all.size());
  }
  sum_over_ranks(means);
  const Tensor skipped = scalars.gradient_scale.isnan();
  const Tensor share = scalars.optimizer_step.pow(decay_exponent).masked_fill(skipped, 0);
  moments_.mul_(share.neg().add(1))
      .add_(means.masked_fill_(skipped, 0).add_(least_square).mul_(share));
  for (const auto& [places, copy] : copies_) copy.copy_(rows_of(moments_, places));
}

RowsAndColumns Adafactor::factors_of(const Slot& slot, const Tensor& gradient_scale) const {
  const Tensor mean = rows_of(moments_, slot.rows.all).mean();
  const Tensor rows = rows_of(moments_, slot.rows.owned).div(mean).rsqrt_().mul_(gradient_scale);
  const Tensor columns = rows_of(moments_, slot.columns.owned).rsqrt();
  const Tensor piece = as_rows(slot.gradient);
  return {with_size(rows, piece.size(0)), with_size(columns, piece.size(1))};
}

void Adafactor::apply(const Scalars& scalars) {
  update_moments(scalars);
  std::vector<RowsAndColumns> factors;
  Tensors shares;
  for (const Slot& slot : slots_) {
    factors.push_back(factors_of(slot, scalars.gradient_scale));
    shares.push_back(kernels()
                         .squares_of_direction(as_rows(slot.gradient), factors.back())
                         .div_(slot.rows.all.size() * slot.columns.all.size()));
  }
  const Tensor mean_squares = at::stack(shares).to(at::kFloat);
  sum_over_ranks(mean_squares);
  const Tensor excess = mean_squares.sqrt().div(largest_root_mean_square).clamp_min(1);
  const Tensors scales =
      excess.reciprocal().masked_fill(scalars.gradient_scale.isnan(), NAN).unbind();
  for_each_slice(all(), {}, scalars, [&](const Slice& slice) {
    const auto& [of_rows, of_columns] = factors[slice.index];
    const bool is_matrix = slice.weight.dim() == 2;
    // XLA loses a tensor's sharding if it is written through a view.
    const auto target = [](const Tensor& x) { return x.is_xla() ? x : as_rows(x); };
    kernels().descend(target(slice.weight), target(slice.gradient),
                      {is_matrix ? rows_of(of_rows, slice.rows) : of_rows, of_columns},
                      {.learning_rate = slice.learning_rate,
                       .direction_scale = scales[slice.index],
                       .weight_decay = slice.weight_decay,
                       .rounding = slice.rounding});
  });
}

}  // namespace weft
