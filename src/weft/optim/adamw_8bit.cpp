#include "weft/optim/adamw_8bit.h"

namespace weft {
namespace {

/// Whether every rank's columns of the weight are exactly the blocks whose absmax it owns.
bool has_whole_blocks(const Layout& weight, const Layout& absmax, const MeshCoordinate& place) {
  return std::ranges::all_of(place.along(weight.sharding_axes(1)), [&](const MeshCoordinate& peer) {
    const Range blocks = absmax.owned(peer).back();
    const Range columns{blocks.begin * adam8::block_values, blocks.end * adam8::block_values};
    return weight.owned(peer).back() == columns.overlap({0, weight.shape.back()});
  });
}

}  // namespace

// The state has bitsandbytes' names.
AdamW8Bit::AdamW8Bit(std::vector<Parameter> parameters, const Mesh& mesh,
                     const OptimizerKernels& kernels, const OptimizerOptions& options)
    : AdamW(std::move(parameters), mesh, kernels, options, takes),
      quantized_(where(takes)),
      means_(add_moments("state1", quantized_, at::kByte)),
      variances_(add_moments("state2", quantized_, at::kByte)),
      absmax_(trained().size()) {
  for (const size_t index : quantized_) {
    const Parameter& weight = trained()[index];
    StoredTensor stored = weight.stored;
    stored.shape.back() = divide_up(stored.shape.back(), adam8::block_values);
    Layout& layout = layouts_.emplace_back(*weight.layout);
    layout.shape = stored.shape;
    const Box owned = layout.owned(mesh.place());
    absmax_[index] = weight.gradient.new_zeros({owned.front().size(), stored.shape.back(), 2});
    const Tensor own = absmax_[index].narrow(1, owned.back().begin, owned.back().size());
    add_state("absmax1", {stored, &layout, owned, own.select(2, 0)});
    add_state("absmax2", {stored, &layout, owned, own.select(2, 1)});
    if (!has_whole_blocks(*weight.layout, layout, mesh.place()))
      with_divided_blocks_.push_back(index);
  }
}

Tensor AdamW8Bit::largest_of_ranks(size_t index, const Tensor& absmax) const {
  return mesh().stack(absmax, trained()[index].layout->sharding_axes(1)).amax(0);
}

void AdamW8Bit::share_loaded_state() {
  // Each rank has loaded its own blocks, and has zeros elsewhere.
  for (const size_t index : with_divided_blocks_)
    absmax_[index].copy_(largest_of_ranks(index, absmax_[index]));
}

void AdamW8Bit::apply(const Scalars& scalars) {
  AdamW::apply(scalars);
  Tensors next(trained().size());
  const auto run_kernel = [&](const Subset& weights, bool only_measures) {
    for_each_slice(weights, {&means_, &variances_}, scalars, [&](const Slice& slice) {
      const Tensor& own_next = next[slice.index];
      kernels().adamw_8bit(
          {slice.weight, slice.gradient, slice.moments[0], slice.moments[1],
           rows_of(absmax_[slice.index], slice.rows),
           own_next.defined() ? rows_of(own_next, slice.rows) : own_next, only_measures},
          step_for(slice, scalars));
    });
  };
  for (const size_t index : with_divided_blocks_)
    next[index] = absmax_[index].new_zeros(absmax_[index].sizes());
  run_kernel(with_divided_blocks_, /*only_measures=*/true);
  for (const size_t index : with_divided_blocks_)
    next[index] = largest_of_ranks(index, next[index]);
  run_kernel(quantized_, /*only_measures=*/false);
  // A rank may save the absmax of a block that it has no values of.
  for (const size_t index : with_divided_blocks_)
    absmax_[index].copy_(absmax_[index].where(scalars.gradient_scale.isnan(), next[index]));
}

}  // namespace weft
