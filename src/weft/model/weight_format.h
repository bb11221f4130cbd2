#pragma once

#include "weft/kernels/kernels.h"
#include "weft/model/weight.h"

namespace weft {

/// Reads some rows of a stored tensor, in float32.
using ReadRows = std::function<Tensor(Range rows)>;

/// A quantized format for frozen linears; each is a file in formats/. To the mesh, a quantized
/// matrix is a byte tensor with one row for each quantization block. No block is ever split, so the
/// values do not depend on the mesh.
class WeightFormat {
 public:
  virtual ~WeightFormat() = default;

  virtual std::string_view name() const = 0;
  virtual int64_t block_values() const = 0;
  virtual int64_t block_bytes() const = 0;

  /// [blocks, block_values] in float32 to [blocks, block_bytes].
  /// Formats that are only read from files lack it.
  virtual Tensor quantize(const Kernels& kernels, const Tensor& values) const;

  /// Overwrites `values`, which has the box's shape and a compute dtype.
  virtual void dequantize(const Kernels& kernels, const PackedBox& box,
                          const Tensor& values) const = 0;

  /// The format's `Kernels::quantized_linear`, if it has one.
  virtual bool linear(const Kernels& /*kernels*/, const Tensor& /*x*/, const PackedBox& /*box*/,
                      const Tensor& /*bias*/, const Tensor& /*output*/) const {
    return false;
  }

  double bytes_per_value() const { return static_cast<double>(block_bytes()) / block_values(); }

  /// Shards the blocks over all the axes that would split the matrix. Each rank gathers all blocks.
  Layout layout_of(const Layout& matrix) const;

  /// Quantizes the blocks that this rank owns, and reads only the rows that they lie in.
  void fill(const Parameter& parameter, const Kernels& kernels, const ReadRows& read) const;

  /// The given rows after quantizing and dequantizing again.
  Tensor round_trip(const StoredTensor& tensor, Range rows, const Kernels& kernels,
                    const ReadRows& read) const;

 private:
  Tensor quantize_blocks(const StoredTensor& tensor, Range blocks, const Kernels& kernels,
                         const ReadRows& read) const;
};

/// bitsandbytes' 4-bit NormalFloat.
const WeightFormat& nf4_format();
/// 4-bit floats with a power of two for each 32, as in gpt-oss.
const WeightFormat& mxfp4_format();
/// 8-bit floats, for a matrix in which each run of `same_scale` values has one scale.
const WeightFormat& fp8_format(int64_t same_scale);

}  // namespace weft
