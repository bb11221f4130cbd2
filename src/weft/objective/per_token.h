#pragma once

#include <unordered_map>

#include "weft/mesh/mesh.h"
#include "weft/model/batch.h"

// Moves values between a batch's targets, its segments and the examples of a whole step.

namespace weft {

/// Sums a value for each target, [targets], over each segment. Collective along sp; float32.
Tensor segment_sums(const Batch& batch, const Tensor& values, const Mesh& mesh);

/// From [segments, ...] to [targets, ...].
Tensor at_targets(const Batch& batch, const Tensor& of_segments);

/// The position of each target token in its segment.
Tensor target_positions(const Batch& batch);

/// `value` of each example, as float32 on the device.
Tensor values_for(std::span<const int64_t> examples, at::Device device,
                  const std::function<float(int64_t example)>& value);

/// A number for each token of some examples, on the device. Its layout is the same on every rank,
/// whatever the micro-batches.
class TokenTable {
 public:
  TokenTable() = default;
  /// Starts with zeros.
  TokenTable(std::span<const int64_t> examples, const std::function<int64_t(int64_t)>& length_of,
             at::Device device);

  /// `examples` are those of the batch's segments. Both deal in a value for each target.
  Tensor get(const Batch& batch, std::span<const int64_t> examples) const;
  void set(const Batch& batch, std::span<const int64_t> examples, const Tensor& values) const;

  /// Collective. Afterwards every rank has the values that any rank has set.
  void gather(const Mesh& mesh) const;

  /// All examples' values, one example after the other.
  const Tensor& values() const { return values_; }

 private:
  Tensor indices(const Batch& batch, std::span<const int64_t> examples) const;

  std::unordered_map<int64_t, int64_t> starts_;
  Tensor values_;
};

}  // namespace weft
