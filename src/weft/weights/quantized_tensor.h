#pragma once

#include <functional>
#include <map>

#include "weft/model/quantization.h"
#include "weft/weights/file_tensor.h"

namespace weft {

/// A matrix, or a stack of experts' matrices, that a file holds in several quantized tensors.
struct QuantizedTensor {
  /// Dequantizes those rows into `destination`, which has a float dtype.
  void read_rows(Range rows, const Tensor& destination) const;
  /// One matrix of a stack.
  QuantizedTensor expert(int64_t index, const std::string& name) const;

  TensorInfo info;  ///< as an unquantized file would have it
  std::shared_ptr<const InputFile> file;
  const WeightFormat* format;
  bool transposed;  ///< `info` is [in, out], and the blocks run through [out, in]
  /// Repacks some blocks as `format` holds them, with exactly the same values.
  std::function<Tensor(Range blocks)> read_blocks;
};

/// Takes every quantized tensor's parts out of `tensors`. Parts that do not fit together are an
/// InputError. `transposed_linears` is as in `Architecture`.
std::map<std::string, QuantizedTensor> take_quantized(std::map<std::string, FileTensor>& tensors,
                                                      const Quantization& quantization,
                                                      bool transposed_linears);

}  // namespace weft
