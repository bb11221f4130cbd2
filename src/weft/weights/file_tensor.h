#pragma once

#include <memory>
#include <vector>

#include "weft/base/files.h"
#include "weft/weights/tensor_info.h"

namespace weft {

/// The location of a tensor's values in a file of any format. The code that creates a FileTensor
/// must check that all values lie inside `extents`, and that the extents lie inside the file.
struct FileTensor {
  TensorInfo info;
  std::shared_ptr<const InputFile> file;

  /// Byte ranges of the file, starting at the first value. They are read as if concatenated.
  std::vector<Range> extents;

  /// In elements, as in torch. Empty if the tensor is contiguous.
  Shape strides;

  /// head_dim if each attention head stores its two RoPE halves interleaved, otherwise 0.
  int64_t interleaved_head = 0;

  /// Reads `rows` into `destination`, which must be contiguous and have the same number of
  /// elements, but may have another dtype. Reads no other rows, except to complete an interleaved
  /// head.
  void read_rows(Range rows, const Tensor& destination) const;

  /// Some rows of one matrix of a three-dimensional tensor, as a tensor of their own.
  FileTensor part(int64_t matrix, Range rows, const std::string& name) const;
};

/// No model needs more dimensions, and reading recurses once per dimension.
inline constexpr int64_t most_dimensions = 16;

Shape contiguous_strides(const Shape& shape);

/// Whether the tensor's size in bytes overflows int64_t.
bool overflows(const TensorInfo& tensor);

}  // namespace weft
