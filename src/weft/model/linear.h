#pragma once

#include <functional>

#include "weft/kernels/kernels.h"
#include "weft/model/weight.h"

namespace weft {

/// The weights of a linear layer or a norm; `bias` may be null.
struct WeightAndBias {
  const Weight* weight;
  const Weight* bias;
};

/// LoRA on one part of a fused weight.
struct LoraHandles {
  size_t part;
  const Weight* down;
  const Weight* up;
  double scale;
  Dropout dropout;
  const Weight* magnitude = nullptr;  ///< of DoRA
};

/// Collective along tp. For DoRA: the norm of each of this rank's rows of W + scale × B · A.
Tensor adapted_row_norms(const Kernels& kernels, const Mesh& mesh, const Weight& weight,
                         const LoraHandles& lora);

/// x · weightᵀ + bias, plus any LoRA terms. The weight may be quantized. DoRA scales each output by
/// its magnitude ÷ its row's norm, and as in PEFT no gradient flows through the norm.
class Linear {
 public:
  Linear(const Kernels& kernels, WeightAndBias module, std::vector<LoraHandles> lora)
      : kernels_(&kernels), module_(module), lora_(std::move(lora)) {}

  /// A copy for a subset of the pass's tokens, given by their indices.
  Linear for_tokens(const Tensor& tokens) const;

  bool is_frozen() const;

  /// Saves LoRA's hidden activations for `backward`.
  Tensor forward(const Tensor& x, bool adds_bias = true);

  /// Returns the input of `forward`. It is called only if a gradient needs it.
  using Input = std::function<Tensor()>;

  /// Adds to LoRA's gradients, and returns the gradient of x if `is_wanted`.
  Tensor backward(const Tensor& gradient, const Input& x, bool is_wanted = true) const;

  /// Adds to the gradients of the weight and the bias. Separate from `backward`, so that it can
  /// overlap with the all-reduce of x's gradient.
  void add_gradients(const Tensor& gradient, const Input& x) const;

 private:
  bool is_dora() const { return !lora_.empty() && lora_.front().magnitude != nullptr; }
  void apply_dora(const Tensor& x, const LoraHandles& lora, const Tensor& output);
  Tensor backward_with_dora(const Tensor& gradient, const Input& x, bool is_wanted) const;
  Tensor backward_of_weight(const Tensor& gradient) const;
  Lora term_of(const LoraHandles& lora) const;
  Tensor outputs_of(const LoraHandles& lora, const Tensor& all) const;

  const Kernels* kernels_;
  WeightAndBias module_;
  std::vector<LoraHandles> lora_;
  Tensors lora_hidden_;
  Tensors unscaled_;  ///< each part's output before DoRA scales it
};

}  // namespace weft
