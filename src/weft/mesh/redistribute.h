#pragma once

#include "weft/mesh/layout.h"
#include "weft/mesh/mesh.h"

// The collectives on weights. Values go from their owners to the ranks that store them (`refresh`),
// and from there to the ranks that use them (`gather`). Gradients take the reverse path (`reduce`,
// then `settle`). Only `gather` and `reduce` run for each micro-batch, so the axes that replicate a
// weight carry it once per step. Each call is one collective, however many tensors it has.

namespace weft {

/// This rank's stored pieces of a fused weight, or of its gradient.
struct Stored {
  const FusedLayout* fused_layout;
  Tensor flat;              ///< float32; a weight's may be bfloat16
  DType type = at::kFloat;  ///< the compute dtype; values are sent in the smaller of the two dtypes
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

/// Assembles one box of a tensor on rank 0. `owned` is what this rank owns of the box, or undefined
/// if it owns none. The result is undefined on the other ranks. `type` is the tensor's dtype. All
/// tensors are on the host.
Tensor collect(const Mesh& mesh, const Layout& layout, const Box& box, const Tensor& owned,
               DType type = at::kFloat);

/// The reverse of `collect`: rank 0 has the box's values on the host, and each rank receives the
/// part that it owns, on whichever device holds `owned`.
void scatter(const Mesh& mesh, const Layout& layout, const Piece& block, const Piece& owned);

}  // namespace weft
