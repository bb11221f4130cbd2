#pragma once

#include <string>

#include "weft/kernels/kernels.h"
#include "weft/kernels/xla/hosts.h"

/// What weft needs of XLA beside ATen's operators. python/weft/xla/host.py provides it.
///
/// An XLA tensor is the whole one, over all devices of all hosts, and an operator on it is only
/// traced. Every host must trace and run the same.
namespace weft::xla {

/// The mesh's axes that cut each dimension, as in "dp+fsdp,,tp". They must divide it.
using Cuts = std::string;

/// Lays the devices out as a mesh. Call it before the first tensor is made.
void arrange(int dp, int fsdp, int sp, int tp, DType compute);

/// The same values, cut so.
Tensor constrain(const Tensor& x, const Cuts& cuts);

/// From a tile on the host for each of `Devices::own`, and the reverse for a tensor that has run.
Tensor assemble(const Tensors& tiles, const Shape& shape, const Cuts& cuts);
Tensors tiles_of(const Tensor& x);

/// All that hold x now see these values, cut as they are.
void replace(const Tensor& x, const Tensor& values);

// tracing.h has these for any device.
Tensors tie(const Tensors& tensors);
Tensor reinterpret(const Tensor& x, DType type);
void run();
void wait();

/// Pallas' kernel, causal within each segment. Its tensors are [rows, heads, tokens, head_dim],
/// with as many heads for k and v as for q.
struct Flash {
  AttentionResult forward() const;
  Heads backward(const Tensor& gradient, const AttentionResult& attended) const;

  Heads heads;
  Tensor segments;
  double scale;
  Cuts cuts;  ///< of the rows and the heads
};

}  // namespace weft::xla
