#pragma once

#include <memory>
#include <vector>

#include "weft/base/files.h"
#include "weft/weights/tensor_info.h"

namespace weft {

/// Where a tensor's values lie in a file of any format. Whoever makes one has checked that all of
/// them lie inside `extents`, and those inside the file.
struct FileTensor {
  TensorInfo info;
  std::shared_ptr<const InputFile> file;

  /// The bytes from the first value on. They count as laid end to end.
  std::vector<Range> extents;

  /// In values, as torch counts them. Empty if the rows simply follow each other.
  Shape strides;

  /// The rows of a head whose two rotary halves are stored in turn; 0 if they are not.
  int64_t interleaved_head = 0;

  /// Fills `destination`, which is contiguous, has as many elements as those rows, and may be of
  /// another type. Reads no other rows, except to complete an interleaved head.
  void read_rows(Range rows, const Tensor& destination) const;
};

/// No model has more, and reading recurses over them.
inline constexpr int64_t most_dimensions = 16;

Shape contiguous_strides(const Shape& shape);

/// Whether the tensor has more bytes than can be counted.
bool overflows(const TensorInfo& tensor);

}  // namespace weft
