#pragma once

#include <string>

#include "weft/kernels/tensor.h"

namespace weft {

struct TensorInfo {
  std::string name;
  DType dtype;
  Shape shape;
};

}  // namespace weft
