#pragma once

#include <map>

#include "weft/mesh/layout.h"
#include "weft/model/architecture.h"
#include "weft/model/stored_tensor.h"

// How weights are split over the mesh for computing and, unless a rule overrides it, for storage.

namespace weft {

/// Overrides by tensor name. Other tensors use `built_in_splits`.
using SplitsByName = std::map<std::string, Splits>;

/// Shards the rows over fsdp and sp, and the `TpSplit` dimension over tp.
Splits built_in_splits(const StoredTensor& tensor);

/// The experts that the ranks with this index along ep hold.
inline Range experts_on(int64_t experts, int ep, int index) {
  return even_part(experts, ep, index);
}

/// ep places an expert's tensors. Any other tensor it shards together with fsdp, unless a rule
/// names it.
Layout layout_of(const StoredTensor& tensor, const SplitsByName& storage, const MeshShape& mesh);

}  // namespace weft
