#include "weft/model/weight.h"

#include <cmath>
#include <numbers>

#include <ATen/ops/empty.h>
#include <c10/util/accumulate.h>

#include "weft/base/error.h"
#include "weft/base/random.h"

namespace weft {

int64_t StoredTensor::elements() const { return c10::multiply_integers(shape); }

Weight::Weight(WeightSpec spec, const Mesh& mesh, bool trainable)
    : transposed_(spec.transposed), layout_{.row = spec.parts.front().layout().row} {
  for (const StoredTensor& part : spec.parts) layout_.part_rows.push_back(part.shape.front());
  const std::vector<Piece> pieces = mesh.local_pieces(layout_);
  local_ = at::empty(layout_.shape_with(pieces.back().in_local.end), at::kFloat);
  if (trainable) local_gradient_ = local_.new_zeros(local_.sizes());
  for (size_t index = 0; index < pieces.size(); ++index) {
    const Range rows = pieces[index].in_local;
    parameters_.push_back({.stored = std::move(spec.parts[index]),
                           .rows = pieces[index].in_part,
                           .value = rows_of(local_, rows),
                           .gradient = trainable ? rows_of(local_gradient_, rows) : Tensor()});
  }
}

Tensor Weight::as_computed(const Tensor& whole) const {
  if (!whole.defined()) fail("{} is used outside its block.", parameters_.front().stored.name);
  return transposed_ ? whole.t() : whole;
}

Tensor Weight::value() const { return as_computed(whole_); }

Tensor Weight::gradient() const { return as_computed(whole_gradient_); }

Gather Weight::to_gather(DType compute) const {
  return {layout_, local_, parameters_.front().stored.is_matrix() ? compute : at::kFloat};
}

void Weight::open_gradient(Mesh& mesh) {
  if (!whole_gradient_.defined()) whole_gradient_ = mesh.accumulator(layout_, local_gradient_);
}

Reduce Weight::close_gradient() {
  return {layout_, std::exchange(whole_gradient_, Tensor()), local_gradient_};
}

void initialize(const Parameter& parameter, uint64_t seed) {
  const StoredTensor& stored = parameter.stored;
  parameter.value.fill_(stored.initial_mean);
  if (stored.initial_deviation == 0) return;
  const RandomKey key = RandomKey(seed).fold(stored.name);
  const int64_t first = parameter.first_element();
  const int64_t count = parameter.value.numel();
  auto* values = parameter.value.data_ptr<float>();
#pragma omp parallel for
  for (int64_t index = 0; index < count; ++index) {
    // Box and Muller's transform of two uniform numbers.
    const int64_t position = 2 * (first + index);
    const float radius = std::sqrt(-2 * std::log(static_cast<float>(1 - key.uniform(position))));
    const float angle = 2 * std::numbers::pi * key.uniform(position + 1);
    values[index] += stored.initial_deviation * radius * std::cos(angle);
  }
}

}  // namespace weft
