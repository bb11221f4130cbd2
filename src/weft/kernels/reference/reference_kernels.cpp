// Each kernel widens its inputs to float32, says the formula, and rounds once at the end.

#include <cmath>
#include <limits>
#include <numbers>

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <c10/core/GradMode.h>
#include <c10/util/accumulate.h>

#include "weft/base/error.h"
#include "weft/kernels/reference/optimizers.h"

namespace weft {
namespace {

Tensor wide(const Tensor& x) { return x.to(at::kFloat); }

/// [..., width] as [tokens, width]. A size of -1 would be ambiguous where the width is 0.
Tensor as_matrix(const Tensor& x) {
  const auto leading = x.sizes().slice(0, x.dim() - 1);
  return x.reshape({c10::multiply_integers(leading), x.size(-1)});
}

Tensor last_mean(const Tensor& x) { return x.mean(-1, /*keepdim=*/true); }

struct Standardized {
  Tensor values;
  Tensor inverse_deviation;
};

Standardized standardize(const Tensor& x, const Norm& norm) {
  const Tensor centred = norm.kind == NormKind::layer ? x.sub(last_mean(x)) : x;
  const Tensor inverse_deviation = last_mean(centred.square()).add(norm.epsilon).rsqrt();
  return {centred.mul(inverse_deviation), inverse_deviation};
}

/// Every activation is x times a gate between 0 and 1.
struct Gate {
  Tensor value;
  Tensor slope;
};

Gate gate_of(const Tensor& x, Activation activation) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  switch (activation) {
    case Activation::silu: return {x.sigmoid(), x.sigmoid().mul(x.neg().sigmoid())};
    case Activation::gelu:
      return {x.div(sqrt2).erf().add(1).div(2), x.square().div(-2).exp().mul(inv_sqrtpi / sqrt2)};
    case Activation::gelu_tanh: {
      constexpr double cubic = 0.044715;
      constexpr double factor = 2 * sqrt2 * inv_sqrtpi;
      const Tensor inner = x.add(x.pow(3), cubic).mul(factor);  // (1 + tanh y) / 2 = sigmoid 2y
      const Tensor inner_slope = x.square().mul(3 * cubic).add(1).mul(factor);
      return {inner.sigmoid(), inner.sigmoid().mul(inner.neg().sigmoid()).mul(inner_slope)};
    }
    case Activation::relu: return {wide(x.gt(0)), x.new_zeros({})};
  }
  fail("unknown activation {}", static_cast<int>(activation));
}

/// [rows, tokens, heads, head_dim] as float32 [rows, heads × repeats, tokens, head_dim].
Tensor by_head(const Tensor& x, int64_t repeats = 1) {
  return wide(x).transpose(1, 2).unsqueeze(2).expand({-1, -1, repeats, -1, -1}).flatten(1, 2);
}

/// The transpose of `by_head`, which sums over the repeats.
Tensor by_token(const Tensor& x, int64_t repeats = 1) {
  return x.unflatten(1, {x.size(1) / repeats, repeats}).sum(2).transpose(1, 2).contiguous();
}

/// [rows, 1, queries, keys]
Tensor hidden_keys(const AttentionMask& mask) {
  const Tensor foreign = mask.queries.segments.unsqueeze(2).ne(mask.keys.segments.unsqueeze(1));
  const Tensor distance = mask.queries.positions.unsqueeze(2).sub(mask.keys.positions.unsqueeze(1));
  const Tensor hidden = foreign.logical_or(distance.lt(0));
  return (mask.window ? hidden.logical_or(distance.ge(*mask.window)) : hidden).unsqueeze(1);
}

Tensor probabilities(const Tensor& scores, const Tensor& log_sum_exp, const Tensor& hidden) {
  return scores.sub(log_sum_exp.unsqueeze(-1)).exp().masked_fill(hidden, 0);
}

/// The output head on one chunk of tokens.
class HeadChunk {
 public:
  HeadChunk(const HeadInput& head, const Tensor& hidden, const Tensor& weight,
            const Tensor& targets)
      : words_(weight.size(0)), ignored_(targets.eq(no_target)) {
    // One more column, which is never likely, stands for the targets that lie elsewhere.
    const Tensor own = wide(hidden).mm(weight.t());
    logits_ =
        at::cat({own, own.new_full({own.size(0), 1}, std::numeric_limits<float>::lowest())}, 1);
    const Tensor word = targets.sub(head.first_word);
    const Tensor elsewhere = word.lt(0).logical_or(word.ge(words_));
    columns_ = word.masked_fill(elsewhere, words_).unsqueeze(1);

    const Tensor largest = logits_.amax(1);
    summary_ = {
        .largest = largest,
        .sum = logits_.sub(largest.unsqueeze(1)).exp().sum(1),
        .target = logits_.gather(1, columns_).squeeze(1).masked_fill(elsewhere, 0),
        .target_leads = wide(logits_.argmax(1).eq(word)).masked_fill(elsewhere, 0),
    };
    if (head.join) summary_ = head.join(summary_);
  }

  void write(const TokenScores& scores, int64_t begin) const {
    const auto put = [&](const Tensor& all, const Tensor& values) {
      all.narrow(0, begin, values.size(0)).copy_(values.masked_fill(ignored_, 0));
    };
    put(scores.log_probs, summary_.target.sub(summary_.largest).sub(summary_.sum.log()));
    put(scores.correct, summary_.target_leads);
  }

  Tensor logits_gradient(const Tensor& token_weights) const {
    const Tensor weights = token_weights.masked_fill(ignored_, 0).unsqueeze(1);
    const Tensor probabilities =
        logits_.sub(summary_.largest.unsqueeze(1)).exp().div(summary_.sum.unsqueeze(1));
    return probabilities.mul(weights).scatter_add(1, columns_, weights.neg()).narrow(1, 0, words_);
  }

 private:
  int64_t words_;
  Tensor ignored_;
  Tensor logits_;
  Tensor columns_;
  LogitSummary summary_;
};

TokenScores empty_scores(const HeadInput& head) {
  if (head.chunk < 1) fail("the head's chunk is {} tokens; expected at least 1", head.chunk);
  const auto options = head.hidden.options().dtype(at::kFloat);
  return {head.hidden.new_empty(head.targets.sizes(), options),
          head.hidden.new_empty(head.targets.sizes(), options)};
}

class ReferenceKernels final : public ReferenceOptimizers {
 public:
  Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) const override {
    const c10::NoGradGuard no_grad;
    const Tensor product = wide(x).matmul(wide(weight).t());
    return (bias.defined() ? product.add(bias) : product).to(x.scalar_type());
  }

  Tensor linear_backward_input(const Tensor& gradient, const Tensor& weight) const override {
    const c10::NoGradGuard no_grad;
    return wide(gradient).matmul(wide(weight)).to(gradient.scalar_type());
  }

  void linear_backward_weight(const Tensor& gradient, const Tensor& x,
                              const Tensor& weight_gradient,
                              const Tensor& bias_gradient) const override {
    const c10::NoGradGuard no_grad;
    const Tensor upstream = wide(as_matrix(gradient));
    weight_gradient.add_(upstream.t().mm(wide(as_matrix(x))));
    if (bias_gradient.defined()) bias_gradient.add_(upstream.sum(0));
  }

  Normed add_norm(const Tensor& stream, const Tensor& branch, const Norm& norm,
                  DType compute) const override {
    const c10::NoGradGuard no_grad;
    const Tensor sum = branch.defined() ? stream.add(branch) : stream;
    const Tensor scaled = standardize(sum, norm).values.mul(norm.weight);
    return {sum, (norm.bias.defined() ? scaled.add(norm.bias) : scaled).to(compute)};
  }

  Tensor add_norm_backward(const Normed& gradient, const Tensor& sum, const Norm& norm,
                           const Tensor& weight_gradient,
                           const Tensor& bias_gradient) const override {
    const c10::NoGradGuard no_grad;
    const auto [values, inverse_deviation] = standardize(sum, norm);
    const Tensor upstream = wide(gradient.output);
    weight_gradient.add_(as_matrix(upstream.mul(values)).sum(0));
    if (bias_gradient.defined()) bias_gradient.add_(as_matrix(upstream).sum(0));

    const Tensor scaled = upstream.mul(norm.weight);
    Tensor result = scaled.sub(values.mul(last_mean(scaled.mul(values))));
    if (norm.kind == NormKind::layer) result = result.sub(last_mean(scaled));
    result = result.mul(inverse_deviation);
    return gradient.sum.defined() ? result.add(gradient.sum) : result;
  }

  void rotate(const Tensor& x, const Tensor& cos, const Tensor& sin, bool inverse) const override {
    const c10::NoGradGuard no_grad;
    const Tensors halves = wide(x).chunk(2, -1);
    const Tensor c = cos.unsqueeze(2);
    const Tensor s = (inverse ? sin.neg() : sin).unsqueeze(2);
    x.copy_(at::cat(
        {halves[0].mul(c).sub(halves[1].mul(s)), halves[1].mul(c).add(halves[0].mul(s))}, -1));
  }

  Tensor activate(const Tensor& x, Activation activation, bool gated) const override {
    const c10::NoGradGuard no_grad;
    const Tensors parts = wide(x).chunk(gated ? 2 : 1, -1);
    const Tensor value = parts[0].mul(gate_of(parts[0], activation).value);
    return (gated ? value.mul(parts[1]) : value).to(x.scalar_type());
  }

  Tensor activate_backward(const Tensor& gradient, const Tensor& x, Activation activation,
                           bool gated) const override {
    const c10::NoGradGuard no_grad;
    const Tensors parts = wide(x).chunk(gated ? 2 : 1, -1);
    const Gate gate = gate_of(parts[0], activation);
    const Tensor through = gate.value.add(parts[0].mul(gate.slope)).mul(gradient);
    if (!gated) return through.to(x.scalar_type());
    const Tensor up_gradient = parts[0].mul(gate.value).mul(gradient);
    return at::cat({through.mul(parts[1]), up_gradient}, -1).to(x.scalar_type());
  }

  Attended attention(const Heads& heads, const AttentionMask& mask) const override {
    const c10::NoGradGuard no_grad;
    const int64_t group = heads.q.size(2) / heads.k.size(2);
    const Tensor hidden = hidden_keys(mask);
    const Tensor scores = by_head(heads.q).matmul(by_head(heads.k, group).mT()).mul(mask.scale);
    const Tensor log_sum_exp =
        scores.masked_fill(hidden, -std::numeric_limits<double>::infinity()).logsumexp(-1);
    const Tensor output =
        probabilities(scores, log_sum_exp, hidden).matmul(by_head(heads.v, group));
    return {by_token(output).to(heads.q.scalar_type()), log_sum_exp};
  }

  void attention_backward(const Tensor& gradient, const Heads& heads, const AttentionMask& mask,
                          const Attended& attended, const Heads& heads_gradient) const override {
    const c10::NoGradGuard no_grad;
    const int64_t group = heads.q.size(2) / heads.k.size(2);
    const Tensor q = by_head(heads.q);
    const Tensor k = by_head(heads.k, group);
    const Tensor v = by_head(heads.v, group);
    const Tensor upstream = by_head(gradient);
    const Tensor weights =
        probabilities(q.matmul(k.mT()).mul(mask.scale), attended.log_sum_exp, hidden_keys(mask));
    const Tensor expected = upstream.mul(by_head(attended.output)).sum(-1, /*keepdim=*/true);
    const Tensor scores_gradient =
        weights.mul(upstream.matmul(v.mT()).sub(expected)).mul(mask.scale);
    heads_gradient.q.copy_(by_token(scores_gradient.matmul(k)));
    heads_gradient.k.copy_(by_token(scores_gradient.mT().matmul(q), group));
    heads_gradient.v.copy_(by_token(weights.mT().matmul(upstream), group));
  }

  TokenScores score_targets(const HeadInput& head) const override {
    const c10::NoGradGuard no_grad;
    const TokenScores scores = empty_scores(head);
    const Tensor weight = wide(head.weight);
    for (int64_t begin = 0; begin < head.targets.size(0); begin += head.chunk) {
      const auto part = [&](const Tensor& x) { return x.slice(0, begin, begin + head.chunk); };
      HeadChunk(head, part(head.hidden), weight, part(head.targets)).write(scores, begin);
    }
    return scores;
  }

  HeadGradient cross_entropy(const HeadInput& head, const Tensor& token_weights,
                             const Tensor& weight_gradient) const override {
    const c10::NoGradGuard no_grad;
    const HeadGradient result{empty_scores(head), head.hidden.new_empty(head.hidden.sizes())};
    const Tensor weight = wide(head.weight);
    for (int64_t begin = 0; begin < head.targets.size(0); begin += head.chunk) {
      const auto part = [&](const Tensor& x) { return x.slice(0, begin, begin + head.chunk); };
      const HeadChunk chunk(head, part(head.hidden), weight, part(head.targets));
      chunk.write(result.scores, begin);
      const Tensor gradient = chunk.logits_gradient(part(token_weights));
      part(result.hidden).copy_(gradient.mm(weight));
      weight_gradient.addmm_(gradient.t(), wide(part(head.hidden)));
    }
    return result;
  }

  Tensors tokens_of_experts(const Tensor& chosen) const override {
    return Tensors(chosen.size(1), at::arange(chosen.size(0), chosen.options().dtype(at::kLong)));
  }
};

}  // namespace

const Kernels& reference_kernels() {
  static const ReferenceKernels kernels;
  return kernels;
}

}  // namespace weft
