#pragma once

#include <map>

#include "weft/mesh/flat_buffer.h"
#include "weft/mesh/redistribute.h"

namespace weft {

/// One part of a fused weight on this rank.
struct WeightPart {
  const Layout& layout;
  Piece stored;
  std::vector<Piece> used;  ///< views of `joined`, if that was given
};

/// Leaves out the experts of other ep ranks.
std::vector<WeightPart> parts_of(const Stored& tensor, const MeshCoordinate& place,
                                 const Tensor& joined = {});

/// The dtype that a weight's values, or a gradient, are sent in.
DType transfer_dtype(const Stored& tensor);

/// The four collectives of redistribute.h.
enum class Move { refresh, gather, reduce, settle };

/// The tensors of one call that the communicator's own collectives can move, in a `FlatBuffer` for
/// each group of ranks. That takes a group for the axes, and shards that tp uses as it stores them.
class WeightGroups {
 public:
  WeightGroups(const Mesh& mesh, Move move, const std::vector<Stored>& tensors);

  /// If not, the tensor must go by sends and receives.
  bool has(size_t tensor) const { return members_.contains(tensor); }

  using Visit = std::function<void(const WeightPart&, const FlatBuffer&, size_t slot)>;
  /// Does nothing unless it `has` the tensor. `joined` is as for `parts_of`.
  void for_each_part(size_t tensor, const Tensor& joined, const Visit& visit) const;

  Pending<void> start() const;

 private:
  struct Member {
    Stored tensor;
    Axes axes;
    std::vector<size_t> slots;
  };

  const Mesh& mesh_;
  Move move_;
  std::map<Axes, FlatBuffer> buffers_;
  std::map<size_t, Member> members_;
};

}  // namespace weft
