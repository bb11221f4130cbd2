#pragma once

#include <string>

#include "weft/kernels/kernels.h"
#include "weft/kernels/xla/hosts.h"

/// The XLA operations that weft needs beyond ATen's. python/weft/xla/host.py implements them.
///
/// An XLA tensor is global, spanning all devices of all hosts, and operators on it are only traced.
/// Every host must trace and run the same program.
namespace weft::xla {

/// A sharding spec: the mesh axes that shard each dimension, as in "dp+fsdp,,tp". Their sizes must
/// divide the dimension.
using ShardingSpec = std::string;

/// Lays the devices out as a mesh. Call it before the first tensor is made.
void arrange(int dp, int fsdp, int sp, int tp, DType compute);

/// Returns the same values with a sharding constraint.
Tensor constrain(const Tensor& x, const ShardingSpec& cuts);

/// `assemble` builds a global tensor from one host tensor for each of `Devices::own`. `tiles_of` is
/// the inverse, for a tensor that has already been computed.
Tensor assemble(const Tensors& tiles, const Shape& shape, const ShardingSpec& cuts);
Tensors tiles_of(const Tensor& x);

/// Gives x the data and sharding of `values`, in place, so that every holder of x sees them.
void replace(const Tensor& x, const Tensor& values);

// tracing.h wraps these for any device.
Tensors optimization_barrier(const Tensors& tensors);
Tensor reinterpret(const Tensor& x, DType type);
void run();
void wait();

/// The Pallas flash attention kernel, causal within each segment. Its tensors are [rows, heads,
/// tokens, head_dim], with as many heads for k and v as for q.
struct Flash {
  AttentionResult forward() const;
  Heads backward(const Tensor& gradient, const AttentionResult& attended) const;

  Heads heads;
  Tensor segments;
  double scale;
  ShardingSpec cuts;  ///< sharding of the rows and the heads
};

}  // namespace weft::xla
