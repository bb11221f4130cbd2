#pragma once

#include "weft/optim/optimizer.h"

namespace weft {

/// torch.optim.AdamW. A subclass may take some of the weights, and update them by its own rule.
class AdamW : public Optimizer {
 public:
  using Takes = bool (*)(const StoredTensor& weight);

  AdamW(std::vector<Parameter> parameters, const Mesh& mesh, const OptimizerKernels& kernels,
        const OptimizerOptions& options, Takes subclass_takes = nullptr);

 protected:
  /// Updates the weights that the subclass does not take.
  void apply(const Scalars& scalars) override;
  AdamStep step_for(const Slice& slice, const Scalars& scalars) const;

 private:
  Subset plain_;
  Tensors means_;
  Tensors variances_;
};

}  // namespace weft
