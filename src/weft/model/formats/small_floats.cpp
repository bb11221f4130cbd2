#include <bit>

#include "weft/model/weight_format.h"

namespace weft {
namespace {

class SmallFloats final : public WeightFormat {
 public:
  explicit SmallFloats(PackedFloats code) : code_(code) {}

  std::string_view name() const override { return code_.is_mxfp4 ? "MXFP4" : "FP8"; }
  int64_t block_values() const override { return code_.block_values; }
  int64_t block_bytes() const override { return code_.block_bytes(); }

  void dequantize(const Kernels& kernels, const PackedBox& box,
                  const Tensor& values) const override {
    kernels.unpack_floats(code_, box, values);
  }

  bool linear(const Kernels& kernels, const Tensor& x, const PackedBox& box, const Tensor& bias,
              const Tensor& output) const override {
    return kernels.quantized_linear(x, code_, box, bias, output);
  }

 private:
  PackedFloats code_;
};

}  // namespace

const WeightFormat& mxfp4_format() {
  static const SmallFloats format({.is_mxfp4 = true, .block_values = 32});
  return format;
}

// A block is the largest power of two, up to 128, that divides the run.
const WeightFormat& fp8_format(int64_t same_scale) {
  constexpr int most_bits = 7;
  static const std::vector<SmallFloats> formats = [] {
    std::vector<SmallFloats> all;
    for (int bits = 0; bits <= most_bits; ++bits) all.emplace_back(PackedFloats{false, 1 << bits});
    return all;
  }();
  return formats[std::min(std::countr_zero(static_cast<uint64_t>(same_scale)), most_bits)];
}

}  // namespace weft
