#pragma once

#include <functional>
#include <memory>

#include "weft/mesh/layout.h"

namespace weft {

/// A collective that is under way. Calling it, once, waits for the result.
template <typename Result>
using Pending = std::function<Result()>;

struct Gather {
  Layout layout;
  Tensor local;
  DType dtype;  ///< what the pieces travel in, and the type of the result
};

struct Reduce {
  Layout layout;
  Tensor whole;  ///< from Mesh::accumulator
  Tensor local;
};

/// The ranks of a job. All of them make the same calls in the same order.
class Mesh {
 public:
  virtual ~Mesh() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  /// The rank that talks to the user and writes the files.
  bool is_first() const { return rank() == 0; }

  std::vector<Piece> local_pieces(const Layout& layout) const {
    return pieces_of(layout, rank(), size());
  }

  /// Makes the tensors whole on every rank, in one collective. A result may alias its input.
  virtual Pending<Tensors> gather(std::vector<Gather> tensors) = 0;

  /// A whole tensor to add this rank's contribution into; `reduce` brings it to `local`.
  virtual Tensor accumulator(const Layout& layout, const Tensor& local) = 0;

  /// Adds all ranks' accumulators to the local pieces, in one collective and a fixed order.
  virtual Pending<void> reduce(std::vector<Reduce> tensors) = 0;

  /// Every rank's tensor, stacked along a new first dimension.
  virtual Tensor stack(const Tensor& tensor) = 0;

  /// The first rank's one-dimensional tensor. The others pass any tensor of its type.
  virtual Tensor broadcast(const Tensor& tensor) = 0;
};

/// A mesh of this process alone, whose collectives return their input.
std::unique_ptr<Mesh> single_process();

}  // namespace weft
