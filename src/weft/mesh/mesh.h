#pragma once

#include "weft/mesh/axes.h"
#include "weft/mesh/communicator.h"
#include "weft/mesh/pod.h"

namespace weft {

/// This rank among the others, and the collectives on activations. All ranks make the same calls
/// in the same order. Along an axis of size 1 a collective returns its input.
class Mesh {
 public:
  /// This process alone.
  Mesh() = default;

  /// With two links, the activations that a block waits for never queue behind weights. Theirs need
  /// only reach along tp and sp.
  Mesh(const MeshCoordinate& place, Communicator* weights, Communicator* activations)
      : place_(place), weights_(weights), activations_(activations) {}

  /// With XLA the ranks are hosts, and the user's mesh is the pod's.
  Mesh with(std::shared_ptr<const Pod> pod) const;
  /// Null without XLA.
  const Pod* pod() const { return pod_.get(); }
  /// The mesh that the model and the optimizer work on. On a pod, that is one rank.
  Mesh for_model() const { return pod_ != nullptr ? Mesh().with(pod_) : *this; }
  /// The `mesh` setting's.
  const MeshShape& shape_of_devices() const { return pod_ != nullptr ? pod_->shape : shape(); }

  const MeshCoordinate& place() const { return place_; }
  const MeshShape& shape() const { return place_.shape; }
  int size(Axis axis) const { return shape().size(axis); }
  int index(Axis axis) const { return place_.index(axis); }

  /// The rank that talks to the user and writes the files.
  bool is_first() const { return place_.rank == 0; }

  /// For the collectives of redistribute.h; null in a single process.
  Communicator* weight_communicator() const { return weights_; }

  /// The tensors of the ranks along those axes, stacked along a new first dimension.
  Tensor stack(const Tensor& tensor, const Axes& axes = {all_axes.begin(), all_axes.end()}) const;

  /// Replaces a contiguous tensor by its sum along the axis. That is taken in float32, and is the
  /// same on each rank to the last bit.
  Pending<Tensor> sum(const Tensor& tensor, Axis axis) const;

  /// Sends a tensor to the next rank of the axis, as in a ring, and gets one of that shape from the
  /// rank before. On a pod the axis is sp, along which a batch's neighbouring rows lie.
  Pending<Tensor> pass_on(const Tensor& tensor, const Shape& arriving, Axis axis) const;

 private:
  Communicator* communicator_along(const Axes& axes) const;

  MeshCoordinate place_;
  Communicator* weights_ = nullptr;
  Communicator* activations_ = nullptr;
  std::shared_ptr<const Pod> pod_;
};

}  // namespace weft
