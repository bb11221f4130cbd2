#pragma once

#include <map>

#include "weft/mesh/layout.h"
#include "weft/model/architecture.h"
#include "weft/model/stored_tensor.h"

// How the model is computed on a mesh, and how it is stored where no rule says otherwise.

namespace weft {

/// What one rank along tp computes. Any of these may be empty.
struct TpShard {
  TpShard(const Architecture& model, int ranks, int index);

  /// In rows or columns of a tensor.
  Range of(TpSection section) const;

  int64_t hidden;
  int64_t head_dim;
  Range heads;
  Range kv_heads;  ///< those that its heads look at; a neighbour may need one of them too
  Range mlp;
  Range expert_mlp;
  Range vocabulary;
};

/// By the tensors' names; the others are stored as `built_in_splits` says.
using SplitsByName = std::map<std::string, Splits>;

/// Rows over fsdp and sp, and over tp the dimension that tp shares out.
Splits built_in_splits(const StoredTensor& tensor);

Layout layout_of(const StoredTensor& tensor, const SplitsByName& storage, const Architecture& model,
                 const MeshShape& mesh);

}  // namespace weft
