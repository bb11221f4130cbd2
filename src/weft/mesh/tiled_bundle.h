#pragma once

#include "weft/mesh/mesh.h"

// The counterpart of redistribute.h for an XLA pod.

namespace weft {

/// A fused weight's values and gradient on a pod. Its layouts have the pod's splits and the usage
/// of a single rank. The compiler turns the traced changes of tiling into collectives.
class TiledWeight {
 public:
  struct Part {
    Tiling stored;
    Tiling owned;
    Tensor values;
    Tensor gradient;  ///< undefined if the weight is frozen
  };

  TiledWeight(const Pod& pod, const FusedLayout& fused_layout, DType type, bool trains);

  const std::vector<Part>& parts() const { return parts_; }

  /// The concatenated tensor to compute with. If `after` is defined, the gather starts only once
  /// `after` has been computed.
  Tensor gather(DType type, const Tensor& after) const;

  Tensor make_accumulator() const;
  void reduce(const Tensor& accumulator) const;

 private:
  const FusedLayout& fused_layout_;
  std::vector<Part> parts_;
};

/// The boxes of a tensor that each host has.
using BoxesByHost = std::vector<std::vector<Box>>;
BoxesByHost boxes_by_host_of(const Tiling& tiling, bool each_once);

/// Like `collect` and `scatter` in redistribute.h, on the mesh of hosts. `own` has one piece in
/// host memory for each of this host's boxes.
Tensor collect(const Mesh& hosts, const BoxesByHost& boxes_by_host, const Box& box,
               const std::vector<Piece>& own, DType type);
void scatter(const Mesh& hosts, const BoxesByHost& boxes_by_host, const Piece& block,
             const std::vector<Piece>& own, DType type);

}  // namespace weft
