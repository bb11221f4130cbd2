#pragma once

#include "weft/mesh/layout.h"
#include "weft/mesh/mesh.h"

// The collectives on weights. Values go from their owners to the ranks that store them (`refresh`),
// and from there to the ranks that use them (`gather`). Gradients take the reverse path (`reduce`,
// then `settle`). Only `gather` and `reduce` run for each micro-batch, so the axes that replicate a
// weight carry it once per step. However many tensors a call has, it is one all-gather or
// reduce-scatter for each group of ranks, and one batch of sends and receives for the rest.

namespace weft {

/// This rank's stored pieces of a fused weight, or of its gradient.
struct Stored {
  const FusedLayout* fused_layout;
  Tensor flat;  ///< float32; a weight's may be bfloat16
  /// For a weight the compute dtype, and its values are sent in the smaller of the two dtypes. For
  /// a gradient, the dtype that it is sent in.
  DType type = at::kFloat;
  bool is_converted_by_kernels = false;  ///< so `gather` need not convert it to `type`
};

/// Copies the updated values from their owners to all ranks that store them.
Pending<void> refresh(const Mesh& mesh, const std::vector<Stored>& weights);

/// The tensors that this rank computes with, each in its `type`. They may alias the stored pieces.
Pending<Tensors> gather(const Mesh& mesh, const std::vector<Stored>& weights);

/// A float32 tensor, shaped like the one from `gather`, to add this rank's gradient into.
Tensor make_accumulator(const Mesh& mesh, const Stored& gradient);

/// Adds the accumulators to the stored pieces of the gradients, in a fixed order.
Pending<void> reduce(const Mesh& mesh, const std::vector<Stored>& gradients,
                     const Tensors& accumulators);

/// Sums the stored pieces of the gradients into their owners, and zeroes the parts not owned.
Pending<void> settle(const Mesh& mesh, const std::vector<Stored>& gradients);

}  // namespace weft
