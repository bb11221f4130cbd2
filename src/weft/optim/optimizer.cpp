#include "weft/optim/optimizer.h"

#include <cmath>
#include <numeric>
#include <ranges>

#include <ATen/ops/stack.h>

#include "weft/base/error.h"
#include "weft/base/random.h"
#include "weft/kernels/tracing.h"
#include "weft/optim/adafactor.h"
#include "weft/optim/adamw_8bit.h"
#include "weft/optim/muon.h"

namespace weft {
namespace {

class Lion final : public Optimizer {
 public:
  using Optimizer::Optimizer;

 private:
  void apply(const Scalars& scalars) override {
    for_each_slice(all(), {&means_}, scalars, [&](const Slice& slice) {
      kernels().lion({slice.weight, slice.gradient, slice.moments[0]},
                     {.learning_rate = slice.learning_rate,
                      .gradient_scale = scalars.gradient_scale,
                      .beta1 = options().beta1,
                      .beta2 = options().beta2,
                      .weight_decay = slice.weight_decay,
                      .rounding = slice.rounding});
    });
  }

  Tensors means_ = add_moments("exp_avg", all());
};

}  // namespace

Optimizer::Optimizer(std::vector<Parameter> parameters, const Mesh& mesh,
                     const OptimizerKernels& kernels, const OptimizerOptions& options)
    : trained_(std::move(parameters)),
      mesh_(mesh),
      kernels_(kernels),
      options_(options),
      offloader_(kernels.device()) {
  std::erase_if(trained_, [](const Parameter& parameter) { return !parameter.gradient.defined(); });
  all_ = where([](const StoredTensor& /*weight*/) { return true; });
  const RandomKey key = RandomKey(options.seed).fold("update");
  for (const Parameter& weight : trained_) {
    rounding_keys_.push_back(static_cast<uint32_t>(key.fold(weight.stored.name).bits(0)));
  }
}

Optimizer::Subset Optimizer::where(
    const std::function<bool(const StoredTensor&)>& is_wanted) const {
  Subset found;
  for (size_t index = 0; index < trained_.size(); ++index) {
    if (is_wanted(trained_[index].stored)) found.push_back(index);
  }
  return found;
}

Tensor Optimizer::sum_of_squares() const {
  Tensors squares;
  for (const Parameter& weight : trained_) {
    if (weight.gradient.numel() > 0 || squares.empty())
      squares.push_back(kernels_.sum_of_squares(weight.gradient));
  }
  return at::stack(squares).sum();
}

void Optimizer::update(const StepNumbers& numbers, const Tensor& gradient_norm,
                       const Tensor& loss) {
  const auto scalar = [&](double value) {
    return number_on(gradient_norm.device(), value, at::kFloat);
  };
  Tensor scale = scalar(1);
  if (options_.max_grad_norm > 0) {
    // The 1e-6 matches torch's clip_grad_norm_.
    scale = gradient_norm.add(1e-6)
                .reciprocal()
                .mul(options_.max_grad_norm)
                .clamp_max(1)
                .to(at::kFloat);
  }
  apply({.step = number_on(gradient_norm.device(), numbers.step, at::kLong),
         .optimizer_step = scalar(numbers.optimizer_step),
         .learning_rate = scalar(numbers.learning_rate),
         .gradient_scale = scale.where(gradient_norm.add(loss).isfinite(), NAN)});
}

std::vector<std::pair<size_t, Range>> Optimizer::slices(const Subset& weights,
                                                        bool has_moments) const {
  std::vector<std::pair<size_t, Range>> all;
  for (const size_t index : weights) {
    const Tensor& value = trained_[index].value;
    if (value.numel() == 0) continue;
    const bool is_offloaded =
        (has_moments && options_.offloads) || value.device() != kernels_.device();
    const int64_t parts = is_offloaded && trained_[index].stored.is_matrix()
                              ? divide_up(value.numel(), options_.slice_values)
                              : 1;
    for (int64_t part = 0; part < parts; ++part) {
      all.emplace_back(index, even_part(value.size(0), parts, part));
    }
  }
  return all;
}

void Optimizer::for_each_slice(const Subset& weights, const std::vector<const Tensors*>& kinds,
                               const Scalars& scalars,
                               const std::function<void(const Slice&)>& update) const {
  const std::vector<std::pair<size_t, Range>> all = slices(weights, !kinds.empty());
  if (all.empty()) return;
  const auto host_tensors_of = [&](size_t slice) {
    const auto [index, rows] = all[slice];
    Tensors host_tensors{rows_of(trained_[index].value, rows)};
    for (const Tensors* kind : kinds) host_tensors.push_back(rows_of((*kind)[index], rows));
    return host_tensors;
  };
  Pending<Tensors> arriving = offloader_.fetch(host_tensors_of(0));
  Pending<void> leaving = [] {};
  for (size_t slice = 0; slice < all.size(); ++slice) {
    const Tensors here = arriving();
    if (slice + 1 < all.size()) arriving = offloader_.fetch(host_tensors_of(slice + 1));
    const auto [index, rows] = all[slice];
    const Parameter& weight = trained_[index];
    const bool is_matrix = weight.stored.is_matrix();
    // Tuned kernels take vectors and matrices. XLA takes any rank, and loses a view's sharding.
    const auto flat = [&](const Tensor& x) {
      return x.dim() > 2 && !weight.tiling ? x.view({x.numel()}) : x;
    };
    const double rate = weight.stored.role == Role::token_rows ? options_.token_rows_rate
                        : weight.stored.is_embedding_or_head   ? options_.embedding_rate
                                                               : 1;
    // transformers decays DoRA's magnitudes too.
    const bool decays = weight.stored.role == Role::lora ||
                        (weight.stored.shape.size() > 1 && weight.stored.role != Role::bias);
    Tensors moments;
    for (const Tensor& moment : here | std::views::drop(1)) moments.push_back(flat(moment));
    update({.index = index,
            .weight = flat(here.front()),
            .gradient = flat(rows_of(weight.gradient, rows)),
            .moments = std::move(moments),
            .learning_rate = rate == 1 ? scalars.learning_rate : scalars.learning_rate.mul(rate),
            .weight_decay = decays ? options_.weight_decay : 0,
            .rounding = {.step = scalars.step,
                         .key = rounding_keys_[index],
                         .first_row = is_matrix ? weight.box.front().begin + rows.begin : 0,
                         .first_column = weight.box.back().begin},
            .rows = rows});
    std::exchange(leaving, offloader_.put_back(here, host_tensors_of(slice)))();
  }
  leaving();
}

void Optimizer::add_state(const std::string& kind, Parameter piece) {
  state_[kind].push_back(std::move(piece));
}

Tensors Optimizer::add_moments(const std::string& kind, const Subset& weights,
                               std::optional<DType> type) {
  Tensors moments(trained_.size());
  for (const size_t index : weights) {
    const Parameter& weight = trained_[index];
    const DType own_type = type.value_or(weight.value.scalar_type());
    std::optional<Tiling> owned;
    if (weight.tiling) {
      owned = Tiling::owned(weight.tiling->pod(), *weight.layout);
      moments[index] = owned->zeros(own_type);
    } else if (options_.offloads) {
      moments[index] = empty_pinned(weight.value.sizes(), own_type, kernels_.device()).zero_();
    } else {
      moments[index] = weight.gradient.new_zeros(weight.value.sizes(), own_type);
    }
    add_state(kind, {weight.stored, weight.layout, weight.box, moments[index], {}, owned});
  }
  return moments;
}

std::unique_ptr<Optimizer> make_optimizer(std::vector<Parameter> parameters, const Mesh& mesh,
                                          const OptimizerKernels& kernels,
                                          const OptimizerOptions& options) {
  switch (options.kind) {
    case OptimizerKind::adamw:
      return std::make_unique<AdamW>(std::move(parameters), mesh, kernels, options);
    case OptimizerKind::adamw_8bit:
      return std::make_unique<AdamW8Bit>(std::move(parameters), mesh, kernels, options);
    case OptimizerKind::muon:
      return std::make_unique<Muon>(std::move(parameters), mesh, kernels, options);
    case OptimizerKind::lion:
      return std::make_unique<Lion>(std::move(parameters), mesh, kernels, options);
    case OptimizerKind::adafactor:
      return std::make_unique<Adafactor>(std::move(parameters), mesh, kernels, options);
  }
  fail("unknown optimizer {}", static_cast<int>(options.kind));
}

StateBytes state_bytes(OptimizerKind kind, const StoredTensor& weight, DType type) {
  if (kind == OptimizerKind::adafactor) {
    return {.on_every_rank =
                4 * (weight.is_matrix() ? weight.shape[0] + weight.shape[1] : weight.elements())};
  }
  if (kind == OptimizerKind::adamw_8bit && AdamW8Bit::takes(weight))
    return {.per_element = 2, .per_row = 8 * divide_up(weight.shape[1], adam8::block_values)};
  const auto size = static_cast<int64_t>(c10::elementSize(type));
  if (kind == OptimizerKind::muon && Muon::takes(weight)) {
    const int64_t side = std::ranges::min(weight.shape);
    return {.per_element = size, .scratch_values = 4 * weight.elements() + 2 * side * side};
  }
  return {.per_element = kind == OptimizerKind::lion ? size : 2 * size};
}

}  // namespace weft
