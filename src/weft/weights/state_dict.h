#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "weft/weights/pickle.h"
#include "weft/weights/tensor_info.h"

namespace weft {

/// A tensor as torch pickles it: a view of a storage, whose bytes lie elsewhere in the file.
struct PickledTensor {
  TensorInfo info;
  Shape strides;  ///< empty if it is contiguous
  Range bytes;    ///< from its first value to its last, inside the storage
  std::string storage;
  int64_t storage_bytes;
  int64_t storage_elements;
};

/// Whether torch.save writes this global for plain tensors or parameters.
bool is_state_dict_global(std::string_view name);

/// Throws an InputError unless `root` maps names to tensors that fit in their storages.
std::vector<PickledTensor> read_state_dict(const pickle::Value& root, const Path& path);

}  // namespace weft
