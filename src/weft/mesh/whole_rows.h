#pragma once

#include "weft/mesh/layout.h"
#include "weft/mesh/mesh.h"

// Files hold whole rows. These collectives move values between such rows, on the host, and the
// ranks that own them: the first two through rank 0, and the others with every rank doing its
// share.

namespace weft {

/// Assembles one box of a tensor on rank 0. `owned` is what this rank owns of the box, or undefined
/// if it owns none. The result is undefined on the other ranks. `type` is the tensor's dtype. All
/// tensors are on the host.
Tensor collect(const Mesh& mesh, const Layout& layout, const Box& box, const Tensor& owned,
               DType type = at::kFloat);

/// The reverse of `collect`: rank 0 has the box's values on the host, and each rank receives the
/// part that it owns, on whichever device holds `owned`.
void scatter(const Mesh& mesh, const Layout& layout, const Piece& block, const Piece& owned);

/// Gives each row of the tensor to one rank's `write`, a few megabytes at a time. `owned` returns
/// some rows of this rank's shard, on the host. Only ranks that share rows exchange anything.
void collect_in_parallel(const Mesh& mesh, const Layout& layout,
                         const std::function<Tensor(Range rows)>& owned,
                         const std::function<void(Range rows, const Tensor& values)>& write);

/// The reverse: each row is read by one rank, as `type`.
void scatter_in_parallel(const Mesh& mesh, const Layout& layout, const Piece& owned, DType type,
                         const std::function<Tensor(Range rows)>& read);

}  // namespace weft
