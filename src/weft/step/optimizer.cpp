#include "weft/step/optimizer.h"

#include <cmath>
#include <numeric>

#include <ATen/ops/stack.h>

#include "weft/base/error.h"
#include "weft/base/random.h"
#include "weft/step/adafactor.h"

namespace weft {
namespace {

class AdamW final : public Optimizer {
 public:
  using Optimizer::Optimizer;

 private:
  void apply(const Scalars& scalars) override {
    for (size_t index = 0; index < trained().size(); ++index) {
      const Parameter& weight = trained()[index];
      kernels().adamw({weight.value, weight.gradient, means_[index], variances_[index]},
                      {.step = scalars.optimizer_step,
                       .learning_rate = scalars.learning_rate,
                       .gradient_scale = scalars.gradient_scale,
                       .beta1 = options().beta1,
                       .beta2 = options().beta2,
                       .epsilon = options().epsilon,
                       .weight_decay = weight_decay(index),
                       .dither = dither(index, scalars)});
    }
  }

  Tensors means_ = add_moments("exp_avg");
  Tensors variances_ = add_moments("exp_avg_sq");
};

class Lion final : public Optimizer {
 public:
  using Optimizer::Optimizer;

 private:
  void apply(const Scalars& scalars) override {
    for (size_t index = 0; index < trained().size(); ++index) {
      const Parameter& weight = trained()[index];
      kernels().lion({weight.value, weight.gradient, means_[index]},
                     {.learning_rate = scalars.learning_rate,
                      .gradient_scale = scalars.gradient_scale,
                      .beta1 = options().beta1,
                      .beta2 = options().beta2,
                      .weight_decay = weight_decay(index),
                      .dither = dither(index, scalars)});
    }
  }

  Tensors means_ = add_moments("exp_avg");
};

}  // namespace

Optimizer::Optimizer(std::vector<Parameter> parameters, const Mesh& mesh,
                     const OptimizerKernels& kernels, const OptimizerOptions& options)
    : trained_(std::move(parameters)), mesh_(mesh), kernels_(kernels), options_(options) {
  std::erase_if(trained_, [](const Parameter& parameter) { return !parameter.gradient.defined(); });
  const RandomKey key = RandomKey(options.seed).fold("update");
  for (const Parameter& weight : trained_) {
    rounding_keys_.push_back(static_cast<uint32_t>(key.fold(weight.stored.name).bits(0)));
  }
}

Tensor Optimizer::gradient_norm() const {
  Tensors squares;
  for (const Parameter& weight : trained_) {
    squares.push_back(kernels_.sum_of_squares(weight.gradient));
  }
  return mesh_.stack(at::stack(squares).sum()).sum().sqrt();
}

Tensor Optimizer::update(const UpdateNumbers& numbers, const Tensor& loss) {
  Tensor norm = gradient_norm();
  const auto scalar = [&](double value) { return norm.new_full({}, value, at::kFloat); };
  Tensor scale = scalar(1);
  if (options_.max_grad_norm > 0) {
    // The small term is torch's, in clip_grad_norm_.
    scale = norm.add(1e-6).reciprocal().mul(options_.max_grad_norm).clamp_max(1).to(at::kFloat);
  }
  apply({.step = norm.new_full({}, numbers.step, at::kLong),
         .optimizer_step = scalar(numbers.optimizer_step),
         .learning_rate = scalar(numbers.learning_rate),
         .gradient_scale = scale.where(norm.add(loss).isfinite(), NAN)});
  return norm;
}

double Optimizer::weight_decay(size_t index) const {
  return trained_[index].stored.is_matrix() ? options_.weight_decay : 0;
}

Dither Optimizer::dither(size_t index, const Scalars& scalars) const {
  const Parameter& weight = trained_[index];
  return {.step = scalars.step,
          .key = rounding_keys_[index],
          .first_row = weight.stored.is_matrix() ? weight.box.front().begin : 0,
          .first_column = weight.box.back().begin};
}

void Optimizer::add_state(const std::string& kind, Parameter piece) {
  state_[kind].push_back(std::move(piece));
}

Tensors Optimizer::add_moments(const std::string& kind) {
  Tensors moments;
  for (const Parameter& weight : trained_) {
    moments.push_back(weight.value.new_zeros(weight.value.sizes()));
    add_state(kind, {weight.stored, weight.layout, weight.box, moments.back()});
  }
  return moments;
}

std::unique_ptr<Optimizer> make_optimizer(std::vector<Parameter> parameters, const Mesh& mesh,
                                          const OptimizerKernels& kernels,
                                          const OptimizerOptions& options) {
  switch (options.kind) {
    case OptimizerKind::adamw:
      return std::make_unique<AdamW>(std::move(parameters), mesh, kernels, options);
    case OptimizerKind::lion:
      return std::make_unique<Lion>(std::move(parameters), mesh, kernels, options);
    case OptimizerKind::adafactor:
      return std::make_unique<Adafactor>(std::move(parameters), mesh, kernels, options);
  }
  fail("unknown optimizer {}", static_cast<int>(options.kind));
}

StateBytes state_bytes(OptimizerKind kind, const StoredTensor& weight, DType type) {
  if (kind == OptimizerKind::adafactor) {
    return {.on_every_rank = 4 * std::reduce(weight.shape.begin(), weight.shape.end())};
  }
  const int64_t moments = kind == OptimizerKind::adamw ? 2 : 1;
  return {.per_element = moments * static_cast<int64_t>(c10::elementSize(type))};
}

}  // namespace weft
