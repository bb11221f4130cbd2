#pragma once

#include <ATen/ops/empty.h>
#include <c10/util/accumulate.h>

#include "fuzzing.h"
#include "weft/weights/file_tensor.h"

namespace weft::fuzz {

/// A reader vouches that the values of a tensor lie inside the file, so reading them cannot fail.
inline void read_values(const FileTensor& tensor) {
  const Shape& shape = tensor.info.shape;
  const int64_t count = c10::multiply_integers(shape);
  const int64_t rows = shape.empty() ? 1 : shape.front();
  // A stride of zero lets a small file describe a huge tensor.
  if (count == 0 || count > 4096) return;
  for (const Range part : {Range{0, rows}, Range{rows / 2, rows}}) {
    const Tensor values = at::empty({count / rows * part.size()}, tensor.info.dtype);
    require(accepts([&] { tensor.read_rows(part, values); }));
  }
}

}  // namespace weft::fuzz
