#pragma once

#include <optional>
#include <string>

#include <c10/util/accumulate.h>

#include "weft/kernels/tensor.h"

namespace weft {

/// `tensor` is any other weight of a sublayer. `lora` is LoRA's A or B, or DoRA's magnitude.
/// `token_rows` replace some rows of the embedding or the head. A `buffer` is loaded and saved, but
/// never trained.
enum class Role { table, linear, norm, bias, tensor, lora, token_rows, buffer };

/// A range of rows or columns that the tp ranks divide among themselves, such as the query heads.
/// A rank's part may be empty.
struct TpSection {
  /// Every rank uses all of it, and has a partial sum of its gradient.
  static TpSection replicated(int64_t size) { return {.units = size, .is_replicated = true}; }

  int64_t size() const { return units * unit_size; }
  Range units_of(int ranks, int index) const;
  /// `units_of`, counted in rows or columns.
  Range part_of(int ranks, int index) const;
  int64_t largest_part(int ranks) const;

  int64_t units;  ///< heads, or single columns
  int64_t unit_size = 1;
  /// For key-value heads: the query heads that each serves. A rank gets those that its query heads
  /// need, so two ranks may share one.
  int64_t group = 1;
  bool is_replicated = false;
};

/// The dimension of a tensor that tp splits, and the sections along it, such as q, k and v.
struct TpSplit {
  int64_t dim;
  std::vector<TpSection> sections;
  int64_t groups = 1;  ///< the sections are interleaved: each group has an equal part of each
};

/// A three-dimensional tensor in which a file may hold one linear of all a layer's experts.
struct ExpertStack {
  std::string name;
  Shape shape;
  int64_t expert;
  int64_t first_row;  ///< within that expert's matrix
  bool is_usual;      ///< whether transformers saves this family's experts so
};

/// One of a layer's experts.
struct ExpertNumber {
  int64_t index;
  int64_t count;
};

/// A tensor as Hugging Face stores it.
struct StoredTensor {
  std::string name;
  Role role;
  Shape shape;
  std::optional<TpSplit> split;
  double initial_deviation = 0;
  bool transposed = false;  ///< a linear's weight that is stored as [in, out]
  float initial_mean = 0;
  bool starts_uniform = false;  ///< uniform instead of normal initialization
  bool is_embedding_or_head = false;
  bool is_in_moe = false;  ///< a router's or an expert's weight
  int64_t stack_size = 0;  ///< the number of experts, if their weights are stacked for computing
  std::optional<ExpertStack> stack_in_file;
  bool takes_lora = true;              ///< false where PEFT could not load such an adapter
  std::optional<ExpertNumber> expert;  ///< that it belongs to, as a weight or as LoRA's A or B

  int64_t elements() const { return c10::multiply_integers(shape); }

  bool is_matrix() const { return shape.size() == 2; }
  /// Whether a matmul or an embedding lookup reads it. Other tensors stay in float32.
  bool feeds_matmul() const { return is_matrix() && role != Role::tensor && role != Role::bias; }
  bool is_router() const { return is_in_moe && !split; }
  bool is_block_linear() const { return role == Role::linear && !is_embedding_or_head; }
  bool belongs_to_adapter() const { return role == Role::lora || role == Role::token_rows; }

  /// Without the ".weight" or ".bias".
  std::string module() const { return name.substr(0, name.rfind('.')); }
};

/// The stored tensors that are fused into one for computing, such as q, k and v.
using WeightSpec = std::vector<StoredTensor>;

}  // namespace weft
