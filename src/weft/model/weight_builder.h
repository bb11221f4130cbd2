#pragma once

#include <functional>

#include "weft/model/weight_table.h"

namespace weft {

/// How a layer's experts are stored.
struct ExpertStorage {
  int64_t hidden = 0;       ///< their input and output width, if that is not the model's
  bool transposed = false;  ///< as [in, out]
  /// The names of the tensors that may hold all their first linears, and all their second ones.
  std::vector<std::string> stacks;
  bool is_usually_stacked = false;
  bool takes_lora = false;
};

/// Adds modules to a `WeightTable`, with LoRA where the adapter has it. Names are Hugging Face's,
/// without the block's prefix. Checkpoints and the optimizer take the weights in this order.
class WeightBuilder {
 public:
  using Sections = std::vector<TpSection>;

  /// A module whose outputs are these sections. `groups` is as in `TpSplit`.
  struct Projection {
    std::string name;
    Sections outputs;
    int64_t groups = 1;
  };

  WeightBuilder(const Architecture& model, std::vector<WeightSpec>& specs, std::string prefix,
                WeightTable::CanStack can_stack = nullptr)
      : model_(model),
        specs_(specs),
        scope_{std::move(prefix), model.hidden, model.transposed_linears},
        can_stack_(std::move(can_stack)) {}

  /// A norm over `section`, or by default over the hidden size.
  void norm(const std::string& name, const std::optional<TpSection>& section = {},
            std::optional<double> epsilon = {});

  /// One matmul from the hidden size to all `outputs`, which are stored in one module each or all
  /// in one. It is looked up by the first name. `groups` is as in `TpSplit`.
  void column_parallel(const std::vector<std::string>& names, const Sections& outputs,
                       bool has_bias, int64_t groups = 1);
  /// The same for modules that have several sections each.
  void fused_column_parallel(const std::vector<Projection>& modules, bool has_bias);

  /// From `input` back to the hidden size.
  void row_parallel(const std::string& name, const TpSection& input, bool has_bias,
                    bool takes_lora = true);

  /// A linear that every tp rank computes whole.
  void replicated(const std::string& name, int64_t inputs, int64_t outputs, bool has_bias);

  /// A `replicated` linear that weighs experts. It is not quantized, and has LoRA only on request.
  void router(const std::string& name, int64_t experts, bool has_bias = false,
              bool takes_lora = true);

  /// A float32 tensor of any rank for `ForwardContext::weight`, such as a gain or a convolution's
  /// kernel. Its shape is `section` followed by `rest`, and `name` is its whole name in the block.
  void tensor(const std::string& name, const TpSection& section, const Shape& rest,
              float initial_value);
  /// The same with any role, split and initial values.
  void tensor(StoredTensor tensor);

  /// `declare` adds one expert's linears, which only some tokens go through. If the experts are
  /// stacked, the first one's modules hold all of them, and the others have none.
  void experts(int64_t count, const ExpertStorage& storage,
               const std::function<void(int64_t expert)>& declare);

  /// For what `declare` adds, the hidden size is `width`.
  void with_hidden(int64_t width, const std::function<void()>& declare);
  /// What `declare` adds is named as the model's own, and not as the block's.
  void outside_block(const std::function<void()>& declare);

  const Architecture& model() const { return model_; }
  BranchWeights finish() { return std::move(result_); }

 private:
  struct Scope {
    std::string prefix;
    int64_t hidden;
    bool transposed;
    bool is_in_experts = false;
    bool takes_lora = true;
  };

  void within(Scope scope, const std::function<void()>& declare);
  size_t add(WeightSpec spec);
  StoredTensor matrix(const std::string& name, TpSplit split, double deviation) const;
  void add_replicated(const std::string& name, Shape shape, bool has_bias, bool is_router);
  void add_linear(const std::string& name, Module linear);
  void add_lora(Module& linear);
  void note_stacks(size_t first, int64_t expert, int64_t count, const ExpertStorage& storage);
  void stack_experts(size_t first, int64_t count);

  const Architecture& model_;
  std::vector<WeightSpec>& specs_;
  Scope scope_;
  WeightTable::CanStack can_stack_;
  BranchWeights result_;
};

}  // namespace weft
