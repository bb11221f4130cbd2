#include "weft/step/adafactor.h"

#include <cmath>

#include <ATen/ops/stack.h>

namespace weft {
namespace {

// transformers' defaults, which its Trainer leaves as they are.
constexpr double least_square = 1e-30;
constexpr double decay_exponent = -0.8;
constexpr double largest_root_mean_square = 1;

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
    const Side rows = weight.stored.is_matrix() ? next_side(shape.front(), weight.box.front())
                                                : next_side(1, {0, 1});
    const Side columns = next_side(shape.back(), weight.box.back());
    const Shape piece{rows.owned.size(), columns.owned.size()};
    slots_.push_back({rows, columns, weight.gradient.view(piece)});
  }
  moments_ = trained().front().gradient.new_zeros({size});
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
  add_state(kind, {std::move(weight), &layout, owned,
                   rows_of(moments_, owned.front().shifted(moments.begin))});
}

// Each rank has loaded its share, and has zeros for the rest.
void Adafactor::share_loaded_state() { sum_over_ranks(moments_); }

void Adafactor::sum_over_ranks(const Tensor& tensor) const {
  for (const Axis axis : all_axes) mesh().sum(tensor, axis)();
}

void Adafactor::update_moments(const Scalars& scalars) {
  const Tensor means = moments_.new_zeros(moments_.sizes());
  for (const auto& [rows, columns, gradient] : slots_) {
    const Margins sums = kernels().squares_by_margin(gradient, scalars.gradient_scale);
    rows_of(means, rows.owned).add_(sums.rows, 1.0 / columns.all.size());
    rows_of(means, columns.owned).add_(sums.columns, 1.0 / rows.all.size());
  }
  sum_over_ranks(means);
  const Tensor skipped = scalars.gradient_scale.isnan();
  const Tensor share = scalars.optimizer_step.pow(decay_exponent).masked_fill(skipped, 0);
  moments_.mul_(share.neg().add(1))
      .add_(means.masked_fill_(skipped, 0).add_(least_square).mul_(share));
}

Margins Adafactor::factors_of(const Slot& slot, const Tensor& gradient_scale) const {
  const Tensor mean = rows_of(moments_, slot.rows.all).mean();
  return {rows_of(moments_, slot.rows.owned).div(mean).rsqrt_().mul_(gradient_scale),
          rows_of(moments_, slot.columns.owned).rsqrt()};
}

void Adafactor::apply(const Scalars& scalars) {
  update_moments(scalars);
  std::vector<Margins> factors;
  Tensors shares;
  for (const Slot& slot : slots_) {
    factors.push_back(factors_of(slot, scalars.gradient_scale));
    shares.push_back(kernels()
                         .squares_of_direction(slot.gradient, factors.back())
                         .div_(slot.rows.all.size() * slot.columns.all.size()));
  }
  const Tensor mean_squares = at::stack(shares).to(at::kFloat);
  sum_over_ranks(mean_squares);
  const Tensor excess = mean_squares.sqrt().div(largest_root_mean_square).clamp_min(1);
  const Tensors scales =
      excess.reciprocal().masked_fill(scalars.gradient_scale.isnan(), NAN).unbind();
  for_each_slice({}, scalars, [&](const Slice& slice) {
    const auto& [of_rows, of_columns] = factors[slice.index];
    const bool is_matrix = slice.weight.dim() == 2;
    const auto as_rows = [&](const Tensor& x) { return is_matrix ? x : x.unsqueeze(0); };
    kernels().descend(as_rows(slice.weight), as_rows(slice.gradient),
                      {is_matrix ? rows_of(of_rows, slice.rows) : of_rows, of_columns},
                      {.learning_rate = scalars.learning_rate,
                       .direction_scale = scales[slice.index],
                       .weight_decay = slice.weight_decay,
                       .dither = slice.dither});
  });
}

}  // namespace weft
