#pragma once

#include <optional>
#include <string>

#include <c10/util/accumulate.h>

#include "weft/kernels/tensor.h"

namespace weft {

/// A `lora` tensor is one of LoRA's two matrices. `token_rows` replace some rows of the embedding
/// or the head.
enum class Role { table, linear, norm, bias, lora, token_rows };

/// What the ranks along tp share out. Each has all of `one_head`, and applies it to its own heads.
/// Each has all of `residual` too, and a part of the gradient for it.
enum class TpSection { heads, kv_heads, one_head, residual, mlp, expert_mlp, vocabulary };

/// The dimension of a tensor that tp shares out, and what lies along it in turn, such as the heads
/// of q, k and v.
struct TpSplit {
  int64_t dim;
  std::vector<TpSection> sections;
  int64_t groups = 1;  ///< the sections come round so often, with an equal part of each every time
};

/// A tensor as Hugging Face stores it.
struct StoredTensor {
  std::string name;
  Role role;
  Shape shape;
  std::optional<TpSplit> cut;
  double initial_deviation = 0;
  bool transposed = false;  ///< a product that is stored as [in, out]
  float initial_mean = 0;
  bool starts_uniform = false;  ///< and not normal

  int64_t elements() const { return c10::multiply_integers(shape); }
  /// The others are norm weights and biases: they stay in float32, and do not decay.
  bool is_matrix() const { return shape.size() == 2; }
  bool belongs_to_adapter() const { return role == Role::lora || role == Role::token_rows; }
  bool is_embedding_or_head() const {
    return cut && cut->sections.front() == TpSection::vocabulary;
  }
  /// Without the ".weight" or ".bias".
  std::string module() const { return name.substr(0, name.rfind('.')); }
};

/// The stored tensors that are joined into one to compute with, such as q, k and v.
using WeightSpec = std::vector<StoredTensor>;

}  // namespace weft
