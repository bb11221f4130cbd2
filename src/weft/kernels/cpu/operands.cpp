#include "weft/kernels/cpu/operands.h"

#include <ATen/ops/empty.h>
#include <c10/util/accumulate.h>
#include <fmt/ranges.h>

#include "weft/base/error.h"

namespace weft {
namespace {

/// Describes the required layout, or returns "" if the strides of `x` satisfy it.
std::string_view unmet(const Tensor& x, Strides strides) {
  if (x.is_contiguous()) return {};
  switch (strides) {
    case Strides::contiguous: return "a contiguous tensor";
    case Strides::last_contiguous:
      return x.size(-1) == 1 || x.stride(-1) == 1 ? "" : "a contiguous last dimension";
    case Strides::contiguous_or_transposed:
      return x.t().is_contiguous() ? "" : "a contiguous matrix or the transposed view of one";
    case Strides::any: break;
  }
  return {};
}

}  // namespace

void expect_tensor(std::string_view name, const Tensor& x, at::IntArrayRef shape, DType type,
                   Strides strides) {
  if (!x.defined()) fail("{} is undefined; expected a tensor of shape {}", name, shape.vec());
  if (!x.is_cpu()) fail("{} is on {}; expected the CPU", name, x.device().str());
  if (x.sizes() != shape) fail("{} has shape {}; expected {}", name, x.sizes().vec(), shape.vec());
  if (x.scalar_type() != type) {
    fail("{} has type {}; expected {}", name, c10::toString(x.scalar_type()), c10::toString(type));
  }
  if (const std::string_view wanted = unmet(x, strides); !wanted.empty()) {
    fail("{} has strides {}; expected {}", name, x.strides().vec(), wanted);
  }
}

void expect_optional(std::string_view name, const Tensor& x, at::IntArrayRef shape, DType type) {
  if (x.defined()) expect_tensor(name, x, shape, type);
}

void expect_dims(std::string_view name, const Tensor& x, int64_t dims) {
  if (!x.defined()) fail("{} is undefined; expected a tensor of {} dimensions", name, dims);
  if (x.dim() != dims) fail("{} has shape {}; expected {} dimensions", name, x.sizes().vec(), dims);
}

DType expect_compute_type(std::string_view name, DType type) {
  if (type != at::kFloat && type != at::kBFloat16) {
    fail("{} has type {}; expected Float or BFloat16", name, c10::toString(type));
  }
  return type;
}

int64_t count_tokens(const Tensor& x) { return c10::multiply_integers(with_width(x, 1)); }

Shape with_width(const Tensor& x, int64_t width) {
  if (x.dim() == 0) fail("a kernel was given a scalar; expected at least one dimension");
  Shape shape = x.sizes().vec();
  shape.back() = width;
  return shape;
}

Tensor uninitialized(at::IntArrayRef shape, DType type) { return at::empty(shape, type); }

}  // namespace weft
