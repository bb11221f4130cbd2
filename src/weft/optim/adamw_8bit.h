#pragma once

#include <deque>

#include "weft/optim/adamw.h"

namespace weft {

/// AdamW with the moments of large matrices in 8 bits, blockwise as in bitsandbytes. The blocks do
/// not depend on the mesh: where shards divide one, their ranks first agree on its absmax.
class AdamW8Bit final : public AdamW {
 public:
  AdamW8Bit(std::vector<Parameter> parameters, const Mesh& mesh, const OptimizerKernels& kernels,
            const OptimizerOptions& options);

  /// bitsandbytes' `min_8bit_size` is the limit.
  static bool takes(const StoredTensor& weight) {
    return weight.is_matrix() && weight.elements() >= 4096;
  }

  void share_loaded_state() override;

 private:
  void apply(const Scalars& scalars) override;
  /// Collective. Each block's largest value among the ranks that have the same rows of the weight.
  Tensor largest_of_ranks(size_t index, const Tensor& absmax) const;

  Subset quantized_;
  Subset with_divided_blocks_;
  Tensors means_;
  Tensors variances_;
  Tensors absmax_;              ///< as in `Adam8BitState`
  std::deque<Layout> layouts_;  ///< of the absmax, as checkpoints have it
};

}  // namespace weft
