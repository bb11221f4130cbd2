#include "weft/export/gguf/lazy_tensor.h"

#include <numeric>

#include <ATen/ops/empty.h>
#include <ATen/ops/tensor.h>

namespace weft::gguf {
namespace {

Tensor compute_whole(const LazyTensor& tensor) {
  const Tensor whole = at::empty(tensor.shape, at::kFloat);
  for (int64_t start = 0; const LazyTensor::Part& part : tensor.parts) {
    const Tensor values = part();
    whole.view(-1).narrow(0, start, values.numel()).copy_(values.flatten());
    start += values.numel();
  }
  return whole;
}

}  // namespace

LazyTensor LazyTensor::of(const std::vector<float>& values) {
  return {{std::ssize(values)}, {[values] { return at::tensor(values); }}};
}

LazyTensor LazyTensor::stack(const std::vector<LazyTensor>& tensors) {
  Shape stacked = tensors.front().shape;
  stacked.insert(stacked.begin(), std::ssize(tensors));
  return concatenate(tensors).reshaped(stacked);
}

LazyTensor LazyTensor::concatenate(const std::vector<LazyTensor>& tensors) {
  LazyTensor all{tensors.front().shape};
  all.shape.front() = 0;
  for (const LazyTensor& tensor : tensors) {
    all.shape.front() += tensor.shape.front();
    all.parts.insert(all.parts.end(), tensor.parts.begin(), tensor.parts.end());
  }
  return all;
}

LazyTensor LazyTensor::mapped(const std::function<Tensor(const Tensor&)>& change) const {
  LazyTensor result{shape};
  for (const Part& part : parts) result.parts.emplace_back([=] { return change(part()); });
  return result;
}

LazyTensor LazyTensor::scaled(double factor) const {
  if (static_cast<float>(factor) == 1) return *this;
  return mapped([factor](const Tensor& values) { return values.mul(factor); });
}

LazyTensor LazyTensor::selected(int64_t dim, const Indices& indices) const {
  LazyTensor result{shape, {[source = *this, dim, indices] {
                      return compute_whole(source).index_select(dim, at::tensor(indices));
                    }}};
  result.shape[dim] = std::ssize(indices);
  return result;
}

LazyTensor LazyTensor::transposed() const {
  LazyTensor result{shape, {[source = *this] { return compute_whole(source).transpose(-1, -2); }}};
  std::swap(result.shape.back(), result.shape[shape.size() - 2]);
  return result;
}

Indices section_indices(int64_t groups, const Indices& sizes, size_t section) {
  const int64_t stride = std::reduce(sizes.begin(), sizes.end());
  const int64_t start = std::reduce(sizes.begin(), sizes.begin() + section);
  Indices indices;
  for (int64_t group = 0; group < groups; ++group) {
    for (int64_t index = 0; index < sizes[section]; ++index)
      indices.push_back(group * stride + start + index);
  }
  return indices;
}

}  // namespace weft::gguf
