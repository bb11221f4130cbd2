#include "weft/model/weight_format.h"

namespace weft {
namespace {

class Nf4 final : public WeightFormat {
 public:
  std::string_view name() const override { return "NF4"; }
  int64_t block_values() const override { return nf4::block_values; }
  int64_t block_bytes() const override { return nf4::block_bytes; }

  Tensor quantize(const Kernels& kernels, const Tensor& values) const override {
    return kernels.pack_nf4(values);
  }

  void dequantize(const Kernels& kernels, const PackedBox& box,
                  const Tensor& values) const override {
    kernels.unpack_nf4(box, values);
  }

  bool linear(const Kernels& kernels, const Tensor& x, const PackedBox& box, const Tensor& bias,
              const Tensor& output) const override {
    return kernels.quantized_linear(x, std::nullopt, box, bias, output);
  }
};

}  // namespace

const WeightFormat& nf4_format() {
  static const Nf4 format;
  return format;
}

}  // namespace weft
