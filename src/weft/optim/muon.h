#pragma once

#include <span>

#include "weft/optim/adamw.h"

namespace weft {

/// torch.optim.Muon for the blocks' linears and LoRA's A and B, and AdamW for the other weights.
/// Each matrix's update goes whole to one rank, which orthogonalizes it and sends the shards back.
class Muon final : public AdamW {
 public:
  Muon(std::vector<Parameter> parameters, const Mesh& mesh, const OptimizerKernels& kernels,
       const OptimizerOptions& options);

  static bool takes(const StoredTensor& weight) {
    return weight.is_matrix() && (weight.is_block_linear() || weight.role == Role::lora);
  }

 private:
  void apply(const Scalars& scalars) override;
  /// Collective. Rank i orthogonalizes the ith of these matrices' updates, in their gradients.
  void orthogonalize(std::span<const size_t> matrices) const;

  Subset matrices_;
  Subset largest_first_;  ///< so that the ranks of one round have about the same work
  Tensors momenta_;
};

}  // namespace weft
