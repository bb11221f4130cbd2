#include "weft/objective/per_token.h"

#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

#include "weft/kernels/streams.h"
#include "weft/kernels/tracing.h"

namespace weft {

Tensor segment_sums(const Batch& batch, const Tensor& values, const Mesh& mesh) {
  const DType type = sum_type(values.device());
  const Tensor own =
      values.new_zeros({std::ssize(batch.lengths)}, type)
          .index_add_(0, batch.target_segments.flatten(), batch.where_targets(values).to(type));
  return mesh.sum(own.to(at::kFloat), Axis::sp)();
}

Tensor at_targets(const Batch& batch, const Tensor& of_segments) {
  return of_segments.index_select(0, batch.target_segments.flatten());
}

Tensor target_positions(const Batch& batch) {
  return rows_at(rows_at(batch.places.positions.flatten(), batch.predictors), batch.head_rows)
      .add(1);
}

Tensor values_for(std::span<const int64_t> examples, at::Device device,
                  const std::function<float(int64_t example)>& value) {
  std::vector<float> values;
  std::ranges::transform(examples, std::back_inserter(values), value);
  return upload(at::tensor(values), device);
}

TokenTable::TokenTable(std::span<const int64_t> examples,
                       const std::function<int64_t(int64_t)>& length_of, at::Device device) {
  int64_t size = 0;
  for (const int64_t example : examples) {
    starts_[example] = size;
    size += length_of(example);
  }
  values_ = at::zeros({size}, at::device(device).dtype(at::kFloat));
}

Tensor TokenTable::indices(const Batch& batch, std::span<const int64_t> examples) const {
  std::vector<int64_t> starts;
  for (const int64_t example : examples) starts.push_back(starts_.at(example));
  return at_targets(batch, upload(at::tensor(starts), values_.device()))
      .add(target_positions(batch));
}

Tensor TokenTable::get(const Batch& batch, std::span<const int64_t> examples) const {
  return values_.index_select(0, indices(batch, examples));
}

void TokenTable::set(const Batch& batch, std::span<const int64_t> examples,
                     const Tensor& values) const {
  values_.index_copy_(0, indices(batch, examples), values);
}

// The ranks along tp have all set the same values.
void TokenTable::gather(const Mesh& mesh) const {
  if (values_.numel() == 0) return;
  for (const Axis axis : token_axes) mesh.sum(values_, axis)();
}

}  // namespace weft
