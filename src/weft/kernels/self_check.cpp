#include "weft/kernels/self_check.h"

#include <cmath>

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>
#if __has_include(<torch/headeronly/version.h>)
#include <torch/headeronly/version.h>
#else
#include <torch/csrc/api/include/torch/version.h>
#endif

#include <ATen/ops/tensor.h>

#include "weft/kernels/failure.h"

namespace weft {
namespace {

/// Runs kernels on seeded random inputs. Two instances generate equal but separate inputs, so
/// in-place kernels can be compared.
class Trial {
 public:
  Trial(const Kernels& kernels, DType compute, const TrialSizes& sizes)
      : kernels_(kernels),
        compute_(compute),
        tokens_(sizes.tokens),
        width_(sizes.width),
        outputs_(sizes.outputs),
        heads_(sizes.heads) {}

  Tensors linear() {
    const Tensor x = narrow({1, tokens_, width_});
    const Tensor weight = narrow({outputs_, width_});
    const Tensor bias = wide({outputs_});
    const Kernels& decoding = kernels_.for_decoding();
    return {kernels_.linear(x, weight, bias), decoding.linear(x, weight, bias),
            decoding.linear(x.narrow(1, 0, 1), weight, bias), decoding.token_logits(x[0], weight)};
  }

  Tensors linear_backward() {
    const Tensor gradient = narrow({1, tokens_, outputs_});
    const Tensors sums{wide({outputs_, width_}), wide({outputs_})};
    kernels_.linear_backward_weight(gradient, narrow({1, tokens_, width_}), sums[0], sums[1]);
    kernels_.linear_backward_weight(gradient, narrow({1, tokens_, width_}), {}, sums[1]);
    return {sums[0], sums[1], kernels_.linear_backward_input(gradient, narrow({outputs_, width_}))};
  }

  Tensors norm() {
    Tensors results;
    for (const NormKind kind : {NormKind::rms, NormKind::layer}) {
      const Norm norm{kind, 1e-5, wide({width_}), wide({width_})};
      const Tensor residual = wide({tokens_, width_});
      const NormOutput normed =
          kernels_.add_norm(residual, narrow({tokens_, width_}), norm, compute_);
      const NormOutput gradient{wide({tokens_, width_}), narrow({tokens_, width_})};
      const Tensors sums{wide({width_}), wide({width_})};
      const Residual back =
          kernels_.add_norm_backward(gradient, residual, norm, sums[0], sums[1], true);
      const Residual frozen = kernels_.add_norm_backward(gradient, residual, norm, {}, {}, false);
      results.insert(results.end(), {normed.sum, normed.output, back.stream, back.branch,
                                     frozen.stream, sums[0], sums[1]});
    }
    return results;
  }

  Tensors rotary() {
    const Tensor x = narrow({1, tokens_, 3, width_});
    const Tensor angles = wide({1, tokens_, width_ / 2});
    const Tensor back = x.clone();
    kernels_.rotate(x, angles.cos(), angles.sin(), false);
    const Tensor some = wide({1, tokens_, 9});
    kernels_.rotate(back.narrow(3, 0, 18), some.cos().mul(1.2), some.sin().mul(1.2), true);
    return {x, back};
  }

  Tensors activation() {
    using enum Activation;
    Tensors results;
    for (const Activation kind : {silu, gelu, gelu_tanh, relu, relu2}) {
      for (const bool gated : {false, true}) {
        const Tensor x = narrow({tokens_, gated ? 2 * width_ : width_});
        results.push_back(kernels_.activate(x, kind, gated));
        results.push_back(kernels_.activate_backward(narrow({tokens_, width_}), x, kind, gated));
      }
    }
    return results;
  }

  /// Covers whole examples, and a ring attention step: the queries of the first of two sequence
  /// shards against the keys of the second.
  Tensors attention() {
    const auto places_from = [&](int64_t first, int64_t step) {
      const Tensor index = at::arange(first, first + step * tokens_, step, at::kLong).unsqueeze(0);
      const int64_t length = step * tokens_ * 5 / 7 + 1;
      return TokenPositions{index.div(length, "floor"), index.remainder(length)}.to(
          kernels_.device());
    };
    const TokenPositions places = places_from(0, 1);
    const double scale = attention_scale();
    Tensors results;
    for (const AttentionMask& mask :
         {AttentionMask{places, places, scale}, AttentionMask{places, places, scale, 17},
          AttentionMask{places_from(0, 2), places_from(1, 2), scale, 18},
          AttentionMask{places, places, scale, {}, 1.5, wide({1, heads_.heads, tokens_})}}) {
      std::ranges::move(attend(mask), std::back_inserter(results));
    }
    // As where sp ranks hold runs of tokens: every query sees every key.
    const Tensor all = at::arange(tokens_, at::kLong).unsqueeze(0);
    const auto in_one_example = [&](const Tensor& positions) {
      return TokenPositions{positions.mul(0), positions}.to(kernels_.device());
    };
    std::ranges::move(attend({in_one_example(all.add(tokens_)), in_one_example(all), scale}),
                      std::back_inserter(results));

    // As in a prompt's last chunk: only the last token's query, against all keys.
    const auto [q, k, v] = draw_heads(tokens_);
    const AttentionMask last{in_one_example(all.slice(1, -1)), in_one_example(all), scale};
    results.push_back(kernels_.attention({q.slice(1, -1), k, v}, last).output);
    return results;
  }

  /// Equal-length sequences that are dispatched to cuDNN and span more than one of its tiles.
  Tensors equal_sequences() {
    constexpr int64_t length = 256;
    const Tensor index = at::arange(2 * length, at::kLong).unsqueeze(0);
    const TokenPositions places =
        TokenPositions{index.div(length, "floor"), index.remainder(length)}.to(kernels_.device());
    return attend({places, places, attention_scale()});
  }

  Tensors paged_attention() {
    const auto [heads, kv_heads, head_dim] = heads_;
    const std::vector<int64_t> positions{0, 37, 150};
    const int64_t sequences = std::ssize(positions);
    const int64_t pages = divide_up(positions.back() + 1, page_tokens);
    const Tensor table = at::arange(sequences * pages, at::kLong).flip(0).view({sequences, pages});
    const Tensor newest = at::tensor(positions).unsqueeze(1);
    const Tensor slots = table.gather(1, newest.div(page_tokens, "floor"))
                             .mul(page_tokens)
                             .add(newest.remainder(page_tokens));
    const Shape cache{table.numel() * page_tokens, kv_heads, head_dim};
    PagedAttention input{narrow({1, sequences, heads + 2 * kv_heads, head_dim}),
                         narrow(cache),
                         narrow(cache),
                         placed(slots.flatten()),
                         placed(table),
                         placed(newest.view({1, sequences})),
                         heads / kv_heads};
    input.scale = attention_scale();
    const AttentionResult plain = kernels_.paged_attention(input);
    input.window = 29;
    input.soft_cap = 1.5;
    input.key_bias = wide({1, heads, input.most_keys()});
    const AttentionResult full = kernels_.paged_attention(input);
    return {plain.output,     plain.log_sum_exp, full.output,
            full.log_sum_exp, input.keys,        input.values};
  }

  Tensors sampling() {
    const Tensor options = at::tensor({0.F, 0.F, 1.F, 0.F, 0.7F, 0.F, 1.F, 0.F, 1.3F, 5.F,
                                       1.F, 0.F, 1.F, 0.F, 0.4F, 0.F, 2.F, 7.F, 0.9F, 0.2F})
                               .view({-1, 4})
                               .repeat({3, 1});
    const int64_t rows = options.size(0);
    const Tensor logits = wide({rows, outputs_}).mul(4);
    const Tensor keys = at::arange(-7, rows - 7, at::kLong).mul(0x123456789abcdef);
    const auto [tokens, log_probs, entropies] = kernels_.sample(
        {logits, logits.add(wide({outputs_})), outputs_ - 2, placed(options), placed(keys)});
    return {tokens, log_probs, entropies};
  }

  Tensors head() {
    const Tensor targets = placed(at::arange(tokens_, at::kLong).mul(37).remainder(outputs_));
    // Keep the logits near 1 at any width. Division by a power of two is exact on every device.
    const double divisor = std::exp2(std::ceil(std::log2(width_) / 2));
    const HeadInput plain{narrow({tokens_, width_}), narrow({outputs_, width_}).div(divisor),
                          targets, 50};
    HeadInput full = plain;
    full.soft_cap = 2;
    full.terms = {.label_smoothing = 0.1, .z_loss = 0.01};
    Tensors results;
    if (compute_ == at::kBFloat16) {
      // Checks that a large offset common to all logits is removed before they are rounded.
      const HeadInput shifted{plain.hidden.clone(), plain.weight.clone(), targets, 50};
      shifted.hidden.select(1, 0).fill_(16);
      shifted.weight.select(1, 0).fill_(16);
      results.push_back(kernels_.score_targets(shifted).losses);
    }
    for (const HeadInput& input : {plain, full}) {
      const Tensor sum = wide({outputs_, width_});
      const HeadGradient gradient = kernels_.cross_entropy(input, wide({tokens_}), sum);
      const Tensor frozen = kernels_.cross_entropy(input, wide({tokens_}), {}).hidden;
      results.insert(results.end(),
                     {kernels_.score_targets(input).losses, gradient.scores.log_probs,
                      gradient.scores.losses, gradient.hidden, frozen, sum});
    }
    return results;
  }

  /// The lists may be padded with tokens that did not choose the expert; the padding is dropped.
  Tensors experts() {
    const Tensor chosen = wide({tokens_, 5}).gt(0.5);
    Tensors results;
    for (const Tensor& list : kernels_.tokens_of_experts(chosen)) {
      results.push_back(
          list.masked_select(chosen.select(1, std::ssize(results)).index_select(0, list)));
    }
    // The second group is empty, and the others have odd sizes.
    const RowGroups groups(
        placed(at::tensor(Shape{1, 1, tokens_ / 2 | 1, tokens_}, at::kLong).to(at::kInt)));
    const Tensor x = narrow({tokens_, width_});
    const Tensor gradient = narrow({tokens_, outputs_});
    const Tensor weights = narrow({4, outputs_, width_});
    const Tensor sum = wide(weights.sizes());
    kernels_.grouped_linear_backward_weight(gradient, x, groups, sum);
    results.insert(results.end(), {kernels_.grouped_linear(x, weights, groups),
                                   kernels_.grouped_linear(gradient, weights.mT(), groups), sum});
    return results;
  }

  /// The first example continues from a state, and the second starts inside a chunk.
  Tensors recurrence() {
    const auto [heads, key_heads, key_dim] = heads_;
    const Tensor positions = placed(at::arange(3, tokens_ + 3, at::kLong).remainder(tokens_ - 1));
    const Convolution convolution{narrow({tokens_, width_}), wide({width_, 4}), wide({width_}),
                                  positions, true};
    const auto [of_x, of_taps, of_bias] =
        kernels_.convolve_backward(narrow({tokens_, width_}), convolution);
    const GatedNorm norm{narrow({tokens_, width_}),
                         narrow({tokens_, width_}),
                         wide({width_}),
                         width_ / 2,
                         1e-5,
                         true};
    const auto [of_input, of_gate, of_weight] =
        kernels_.gated_norm_backward(narrow({tokens_, width_}), norm);
    Tensors results{kernels_.convolve(convolution), of_x,     of_taps, of_bias,
                    kernels_.gated_norm(norm),      of_input, of_gate, of_weight};
    for (const bool is_delta_rule : {false, true}) {
      const Shape values{tokens_, heads, 20};
      const Shape state{heads, key_dim, values.back()};
      const Recurrence input{narrow({tokens_, key_heads, key_dim}),
                             narrow({tokens_, key_heads, key_dim}),
                             narrow(values),
                             wide({tokens_, heads}).abs().div(-32),
                             wide({tokens_, heads}).sigmoid(),
                             wide(state),
                             positions,
                             is_delta_rule,
                             heads / key_heads};
      const RecurrenceResult result = kernels_.scan(input);
      const RecurrenceGradients back = kernels_.scan_backward({narrow(values), wide(state)}, input);
      results.insert(results.end(), {result.output, result.state, back.q, back.k, back.v,
                                     back.log_decay, back.beta, back.state});
      const Recurrence step = input.part({0, 2}, wide({3, heads, key_dim, values.back()}));
      results.push_back(kernels_.scan_step(step, placed(at::tensor({2, 0}, at::kLong))));
      results.push_back(step.state);
    }
    return results;
  }

  Tensors lora() {
    Tensors results;
    for (const double rate : {0.0, 0.25}) {
      const Dropout dropout{rate, wide({tokens_}).abs().mul(1e8).to(at::kLong), 7, 3};
      const Lora term{narrow({5, width_}).to(at::kFloat), narrow({outputs_, 5}).to(at::kFloat), 0.3,
                      dropout};
      const Tensor x = narrow({tokens_, width_});
      const Tensor output = narrow({tokens_, outputs_ + 9});
      const Tensor lora_hidden = kernels_.add_lora(x, term, output.narrow(1, 4, outputs_));
      const LoraGradients sums{narrow({tokens_, width_}), wide({5, width_}), wide({outputs_, 5})};
      kernels_.lora_backward(narrow({tokens_, outputs_ + 9}).narrow(1, 4, outputs_), x, lora_hidden,
                             term, sums);
      results.insert(results.end(), {output, lora_hidden, sums.x, sums.down, sums.up});
    }
    return results;
  }

  Tensors quantize() {
    const Tensor blocks = kernels_.pack_nf4(wide({outputs_, nf4::block_values}));
    const Tensor part = narrow({60, outputs_ - 7});
    kernels_.unpack_nf4({blocks, outputs_, {3, 63}, {5, outputs_ - 2}}, part);
    const Tensor whole = narrow({nf4::block_values, outputs_});
    kernels_.unpack_nf4({blocks, outputs_, {0, nf4::block_values}, {0, outputs_}}, whole);
    return {blocks, part, whole};
  }

  Tensors optimizer() {
    const Shape shape{outputs_, width_};
    const AdamState state{narrow(shape), wide(shape), narrow(shape), narrow(shape).abs()};
    const Tensor squares = kernels_.sum_of_squares(state.gradient);
    kernels_.adamw(state, {number(3), number(0.1), number(0.5), 0.9, 0.99, 1e-8, 0.1, rounding()});
    return {squares, state.weight, state.gradient, state.mean, state.variance};
  }

  /// A value between two levels may round either way, so the bytes are compared by their means.
  Tensors adamw_8bit() {
    const Shape shape{tokens_, outputs_};
    const auto bytes = [&] { return placed(at::empty(shape, at::kByte).random_(random_)); };
    const Adam8BitState state{narrow(shape), wide(shape), bytes(), bytes(),
                              wide({tokens_, divide_up(outputs_, adam8::block_values), 2}).abs()};
    kernels_.adamw_8bit(state,
                        {number(3), number(0.1), number(0.5), 0.9, 0.99, 0.1, 0.1, rounding()});
    return {state.weight, state.gradient, state.absmax, state.mean.mean(at::kDouble),
            state.variance.mean(at::kDouble)};
  }

  Tensors muon() {
    const Tensor gradient = wide({tokens_, width_});
    const Tensor mean = narrow({tokens_, width_});
    kernels_.nesterov(gradient, mean, {number(0.5), 0.9, rounding()});
    return {gradient, mean};
  }

  Tensors lion() {
    const LionState state{narrow({tokens_, width_}), wide({tokens_, width_}),
                          narrow({tokens_, width_})};
    kernels_.lion(state, {number(0.1), number(0.5), 0.9, 0.99, 0.1, rounding()});
    return {state.weight, state.gradient, state.mean};
  }

  Tensors adafactor() {
    const Tensor weight = narrow({tokens_, width_});
    const Tensor gradient = wide({tokens_, width_});
    const RowsAndColumns factors{wide({tokens_}), wide({width_})};
    const RowsAndColumns sums = kernels_.row_and_column_squares(gradient, number(0.5));
    const Tensor squares = kernels_.squares_of_direction(gradient, factors);
    kernels_.descend(weight, gradient, factors, {number(0.1), number(0.5), 0.1, rounding()});
    return {sums.rows, sums.columns, squares, weight, gradient};
  }

 private:
  double attention_scale() const { return 1.2 / std::sqrt(heads_.head_dim); }

  /// Views of one tensor, as in the model.
  Heads draw_heads(int64_t tokens) {
    const auto [heads, kv_heads, head_dim] = heads_;
    const Tensors parts = narrow({1, tokens, heads + 2 * kv_heads, head_dim})
                              .split_with_sizes({heads, kv_heads, kv_heads}, 2);
    return {parts[0], parts[1], parts[2]};
  }

  Tensors attend(const AttentionMask& mask) {
    const Heads heads = draw_heads(mask.queries.positions.size(1));
    const Heads back = draw_heads(heads.q.size(1));
    const AttentionResult attended = kernels_.attention(heads, mask);
    kernels_.attention_backward(narrow(heads.q.sizes()), heads, mask,
                                reference_kernels().attention(heads, mask), back);
    const Tensor blind = attended.log_sum_exp.isneginf();
    return {attended.output, attended.log_sum_exp.masked_fill(blind, 0), blind, back.q, back.k,
            back.v};
  }

  Tensor placed(const Tensor& x) const { return x.to(kernels_.device()); }
  Tensor number(double value) const { return placed(at::full({}, value, at::kFloat)); }
  StochasticRounding rounding() const { return {placed(at::full({}, 3, at::kLong))}; }
  Tensor wide(at::IntArrayRef shape) {
    return placed(at::empty(shape, at::kFloat).normal_(0, 1, random_));
  }
  Tensor narrow(at::IntArrayRef shape) { return wide(shape).to(compute_); }

  const Kernels& kernels_;
  DType compute_;
  int64_t tokens_;
  int64_t width_;
  int64_t outputs_;
  HeadSizes heads_;
  at::Generator random_ = at::detail::createCPUGenerator(0);
};

double relative_error(const Tensor& actual, const Tensor& expected) {
  if (actual.sizes() != expected.sizes()) return INFINITY;
  if (expected.numel() == 0) return 0;
  const auto largest = [](const Tensor& x) { return x.abs().max().item<double>(); };
  const Tensor exact = expected.to(at::kDouble);
  const double gap = largest(actual.cpu().to(at::kDouble).sub(exact));
  if (gap == 0) return 0;
  return std::isnan(gap) ? INFINITY : gap / largest(exact);
}

double largest_error(const Tensors& actual, const Tensors& expected) {
  if (actual.size() != expected.size()) return INFINITY;
  double error = 0;
  for (size_t index = 0; index < actual.size(); ++index) {
    error = std::max(error, relative_error(actual[index], expected[index]));
  }
  return error;
}

struct TrialOf {
  Operation operation;
  const char* name;
  Tensors (Trial::*run)();
  bool has_rounded_steps = false;  ///< see `Kernels::roundings`
};

constexpr std::array<TrialOf, operation_count> all_operations{{
    {Operation::matmul, "matmul", &Trial::linear},
    {Operation::matmul_backward, "matmul, backward", &Trial::linear_backward},
    {Operation::norm, "norm", &Trial::norm},
    {Operation::rotary, "RoPE", &Trial::rotary},
    {Operation::activation, "activation", &Trial::activation},
    {Operation::attention, "attention", &Trial::attention, true},
    {Operation::cudnn_attention, "cuDNN attention", &Trial::equal_sequences, true},
    {Operation::paged_attention, "paged attention", &Trial::paged_attention},
    {Operation::sampling, "sampling", &Trial::sampling},
    {Operation::recurrence, "recurrent layers", &Trial::recurrence},
    {Operation::experts, "experts", &Trial::experts},
    {Operation::cross_entropy, "cross-entropy", &Trial::head, true},
    {Operation::lora, "LoRA", &Trial::lora, true},
    {Operation::nf4, "NF4", &Trial::quantize},
    {Operation::adamw, "AdamW", &Trial::optimizer},
    {Operation::adamw_8bit, "8-bit AdamW", &Trial::adamw_8bit},
    {Operation::muon, "Muon", &Trial::muon},
    {Operation::lion, "Lion", &Trial::lion},
    {Operation::adafactor, "Adafactor", &Trial::adafactor},
}};

}  // namespace

std::vector<KernelCheck> check_against_reference(const Kernels& kernels, DType compute,
                                                 const std::vector<TrialSizes>& trials,
                                                 const std::set<Operation>& operations) {
  // One bfloat16 ulp (8 significant bits), or the error of float32 sums taken in another order.
  const double tolerance = tolerance_in(compute);
  std::vector<KernelCheck> checks;
  for (const auto& [operation, name, run, has_rounded_steps] : all_operations) {
    if (!operations.contains(operation)) continue;
    KernelCheck& check = checks.emplace_back(KernelCheck{operation, 0, tolerance});
    if (has_rounded_steps && compute == at::kBFloat16) check.tolerance *= kernels.roundings();
    for (const TrialSizes& sizes : trials) {
      const Tensors expected = std::invoke(run, Trial(reference_kernels(), compute, sizes));
      try {
        const Tensors actual = std::invoke(run, Trial(kernels, compute, sizes));
        check.error = std::max(check.error, largest_error(actual, expected));
      } catch (const std::exception& error) {
        check.error = INFINITY;
        const std::string message = explain_failure(error);
        check.failure = message.substr(0, message.find('\n'));
        break;
      }
    }
  }
  return checks;
}

std::set<Operation> common_operations() {
  std::set<Operation> operations;
  for (const TrialOf& each : all_operations) operations.insert(each.operation);
  operations.erase(Operation::cudnn_attention);
  return operations;
}

const char* name_of(Operation operation) {
  return std::ranges::find(all_operations, operation, &TrialOf::operation)->name;
}

const char* libtorch_version() { return TORCH_VERSION; }

}  // namespace weft
