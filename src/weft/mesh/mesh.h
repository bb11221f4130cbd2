#pragma once

#include "weft/mesh/axes.h"
#include "weft/mesh/communicator.h"
#include "weft/mesh/pod.h"

namespace weft {

/// This rank's view of the device mesh, and the collectives on activations. All ranks must make the
/// same calls in the same order. Along an axis of size 1, a collective returns its input.
class Mesh {
 public:
  /// A mesh of just this process.
  Mesh() = default;

  /// Two communicators keep the activations that a block waits for from queueing behind weights.
  /// `activations` only has to connect the ranks along `activation_axes`.
  Mesh(const MeshCoordinate& place, Communicator* weights, Communicator* activations)
      : place_(place), weights_(weights), activations_(activations) {}

  /// With XLA, each rank is a host, and the user's `mesh` setting describes the pod's devices.
  Mesh with(std::shared_ptr<const Pod> pod) const;
  /// Null without XLA.
  const Pod* pod() const { return pod_.get(); }
  /// The mesh that the model and the optimizer work on. On a pod, that is one rank.
  Mesh for_model() const { return pod_ != nullptr ? Mesh().with(pod_) : *this; }
  /// The shape given by the `mesh` setting.
  const MeshShape& shape_of_devices() const { return pod_ != nullptr ? pod_->shape : shape(); }

  const MeshCoordinate& place() const { return place_; }
  const MeshShape& shape() const { return place_.shape; }
  int size(Axis axis) const { return shape().size(axis); }
  int index(Axis axis) const { return place_.index(axis); }

  /// Whether this is rank 0, which prints the log and writes the files.
  bool is_first() const { return place_.rank == 0; }

  /// For the collectives of redistribute.h; null in a single process.
  Communicator* weight_communicator() const { return weights_; }

  /// All-gather: the tensors of the ranks along `axes`, stacked in the order of the ranks.
  Tensor stack(const Tensor& tensor, const Axes& axes = {all_axes.begin(), all_axes.end()}) const;

  /// `stack` over all ranks for several small tensors, in one all-gather.
  Tensors stack_each(const Tensors& tensors) const;

  /// Of a `stack` over all ranks, the rows of those along `axes`.
  Tensor along(const Tensor& stacked, const Axes& axes) const;

  /// In-place all-reduce of a contiguous tensor along the axis. The sum is bitwise identical on all
  /// ranks. NCCL computes it in the tensor's dtype, and otherwise it is computed in float32.
  Pending<Tensor> sum(const Tensor& tensor, Axis axis) const;

  /// The ith rank along the axis gets the next `sent[i]` rows of each tensor, and `received[i]`
  /// rows of each result come from it.
  Tensors all_to_all(const Tensors& tensors, const Shape& sent, const Shape& received,
                     Axis axis) const;

  /// Ring exchange: sends a tensor to the next rank along the axis, and receives one of shape
  /// `arriving` from the previous rank. On a pod the axis is sp, which holds adjacent batch rows.
  Pending<Tensor> pass_on(const Tensor& tensor, const Shape& arriving, Axis axis) const;

 private:
  Communicator* communicator_along(const Axes& axes) const;

  MeshCoordinate place_;
  Communicator* weights_ = nullptr;
  Communicator* activations_ = nullptr;
  std::shared_ptr<const Pod> pod_;
};

}  // namespace weft
