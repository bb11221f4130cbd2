#pragma once

#include "weft/mesh/layout.h"
#include "weft/mesh/mesh.h"

// The collectives on weights. Values go from their owners to the ranks that store them (`refresh`),
// and from there to those that use them (`gather`). Gradients go the same way back (`reduce`,
// `settle`). Only the inner step is taken for each micro-batch, so the axes along which a weight is
// replicated carry it once an update. Each call is one collective, whatever the number of tensors.

namespace weft {

/// This rank's stored pieces of a bundle, or of its gradient.
struct Stored {
  const FusedLayout* fused_layout;
  Tensor flat;              ///< float32; a weight's may be bfloat16
  DType type = at::kFloat;  ///< what the values are used in; they travel in the narrower type
};

/// Brings the stored pieces up to date with their owners.
Pending<void> refresh(const Mesh& mesh, const std::vector<Stored>& weights);

/// The tensors that this rank computes with, each in its `type`. They may alias the pieces.
Pending<Tensors> gather(const Mesh& mesh, const std::vector<Stored>& weights);

/// A float32 tensor, shaped like the one from `gather`, to add this rank's gradient into.
Tensor make_accumulator(const Mesh& mesh, const Stored& gradient);

/// Adds the accumulators to the stored pieces of the gradients, in a fixed order.
Pending<void> reduce(const Mesh& mesh, const std::vector<Stored>& gradients,
                     const Tensors& accumulators);

/// Adds the stored pieces of the gradients to their owners', and clears all that is not owned.
Pending<void> settle(const Mesh& mesh, const std::vector<Stored>& gradients);

/// Puts a box of a tensor together from what each rank owns of it, which is absent where that is
/// nothing. The result is absent on all ranks but the first. `type` is that of the tensor, and all
/// of it is on the host.
Tensor collect(const Mesh& mesh, const Layout& layout, const Box& box, const Tensor& owned,
               DType type = at::kFloat);

/// The reverse: the first rank has the box's values on its host, and each rank gets what it owns of
/// them, wherever it keeps that.
void scatter(const Mesh& mesh, const Layout& layout, const Piece& block, const Piece& owned);

}  // namespace weft
