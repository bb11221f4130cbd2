#pragma once

#include <functional>

#include "weft/model/weight_table.h"

namespace weft {

/// Adds modules to a `WeightTable`, with LoRA where the adapter has it. Names are Hugging Face's,
/// without the block's prefix. Checkpoints and the optimizer take the weights in this order.
class WeightBuilder {
 public:
  using Sections = std::vector<TpSection>;

  WeightBuilder(const Architecture& model, std::vector<WeightSpec>& specs, std::string prefix,
                WeightTable::CanStack can_stack = nullptr)
      : model_(model),
        specs_(specs),
        prefix_(std::move(prefix)),
        can_stack_(std::move(can_stack)) {}

  /// A norm over `section`, or by default over the hidden size.
  void norm(const std::string& name, const std::optional<TpSection>& section = {});

  /// One matmul from the hidden size to all `outputs`, which are stored in one module each or all
  /// in one. It is looked up by the first name. `groups` is as in `TpSplit`.
  void column_parallel(const std::vector<std::string>& names, const Sections& outputs,
                       bool has_bias, int64_t groups = 1);

  /// From `input` back to the hidden size.
  void row_parallel(const std::string& name, const TpSection& input, bool has_bias);

  /// A float32 tensor of any rank for `ForwardContext::weight`, such as a gain or a convolution's
  /// kernel. Its shape is `section` followed by `rest`, and `name` is its whole name in the block.
  void tensor(const std::string& name, const TpSection& section, const Shape& rest,
              float initial_value);

  /// A linear from the hidden size to one logit for each expert, replicated on every tp rank.
  void router(const std::string& name, int64_t experts);

  /// `declare` adds one expert's linears, which only some tokens go through. If the experts are
  /// stacked, the first one's modules hold all of them, and the others have none.
  void experts(int64_t count, const std::function<void(int64_t expert)>& declare);

  BranchWeights finish() { return std::move(result_); }

 private:
  size_t add(WeightSpec spec);
  StoredTensor matrix(const std::string& name, TpSplit split, double deviation) const;
  void add_linear(const std::string& name, Module linear);
  void add_lora(Module& linear);
  void stack_experts(size_t first, int64_t count);

  const Architecture& model_;
  std::vector<WeightSpec>& specs_;
  std::string prefix_;
  WeightTable::CanStack can_stack_;
  BranchWeights result_;
  bool is_in_experts_ = false;
};

}  // namespace weft
