#pragma once

#include <optional>
#include <string>

#include <c10/util/accumulate.h>

#include "weft/kernels/tensor.h"

namespace weft {

enum class Role { table, product, norm, bias };

/// What the ranks along tp share out. Each has all of `one_head`, and applies it to its own heads.
enum class Shared { heads, kv_heads, one_head, mlp, expert_mlp, vocabulary };

/// The dimension of a tensor that tp shares out, and what lies along it in turn, such as the heads
/// of q, k and v.
struct Cut {
  int64_t dim;
  std::vector<Shared> sections;
  int64_t groups = 1;  ///< the sections come round so often, with an equal part of each every time
};

/// A tensor as Hugging Face stores it.
struct StoredTensor {
  std::string name;
  Role role;
  Shape shape;
  std::optional<Cut> cut;
  double initial_deviation = 0;
  bool transposed = false;  ///< a product that is stored as [in, out]
  float initial_mean = 0;

  int64_t elements() const { return c10::multiply_integers(shape); }
  /// The others are norm weights and biases: they stay in float32, and do not decay.
  bool is_matrix() const { return shape.size() == 2; }
};

/// The stored tensors that are joined into one to compute with, such as q, k and v.
using WeightSpec = std::vector<StoredTensor>;

}  // namespace weft
