#pragma once

#include <functional>

#include "weft/kernels/kernels.h"
#include "weft/model/weight.h"

namespace weft {

/// The handles of a product or a norm; `bias` may be null.
struct WeightAndBias {
  const Weight* weight;
  const Weight* bias;
};

/// LoRA on one part of a joined weight.
struct LoraHandles {
  size_t part;
  const Weight* down;
  const Weight* up;
  double scale;
  Dropout dropout;
};

/// x · weightᵀ + bias, whatever form the weight is held in, with the terms of its adapters.
class Linear {
 public:
  Linear(const Kernels& kernels, WeightAndBias module, std::vector<LoraHandles> lora)
      : kernels_(&kernels), module_(module), lora_(std::move(lora)) {}

  /// The same for only those of the pass's tokens.
  Linear for_tokens(const Tensor& tokens) const;

  bool is_frozen() const;

  /// It keeps a little for `backward`.
  Tensor forward(const Tensor& x, bool adds_bias = true);

  /// The input of `forward`, which is asked for only if a gradient needs it.
  using Input = std::function<Tensor()>;

  /// Adds to the adapters' gradients, and returns that of x if it `is_wanted`.
  Tensor backward(const Tensor& gradient, const Input& x, bool is_wanted = true) const;

  /// Adds to the gradients of the weight and the bias. Apart, so that x's can travel meanwhile.
  void add_gradients(const Tensor& gradient, const Input& x) const;

 private:
  Lora term_of(const LoraHandles& lora) const;
  Tensor outputs_of(const LoraHandles& lora, const Tensor& all) const;

  const Kernels* kernels_;
  WeightAndBias module_;
  std::vector<LoraHandles> lora_;
  Tensors lora_hidden_;
};

}  // namespace weft
