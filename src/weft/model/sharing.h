#pragma once

#include <map>

#include "weft/mesh/layout.h"
#include "weft/model/architecture.h"
#include "weft/model/stored_tensor.h"

// How the model is computed on a mesh, and how it is stored where no rule says otherwise.

namespace weft {

/// By the tensors' names; the others are stored as `built_in_splits` says.
using SplitsByName = std::map<std::string, Splits>;

/// Rows over fsdp and sp, and over tp the dimension that tp shares out.
Splits built_in_splits(const StoredTensor& tensor);

Layout layout_of(const StoredTensor& tensor, const SplitsByName& storage, const MeshShape& mesh);

}  // namespace weft
