#include "weft/kernels/xla/xla_kernels.h"

#include <ATen/ops/cat.h>

#include "weft/kernels/options.h"

namespace weft {
namespace {

/// Shards x so that each row stays on its device. XLA's partitioner infers the shardings in
/// between.
Tensor pinned_to_rows(const Tensor& x, bool is_tp_sharded = false) {
  if (!x.defined() || x.dim() > 3) return x;
  return xla::constrain(
      x, xla_row_sharding + std::string(x.dim() - 1, ',') + (is_tp_sharded ? "tp" : ""));
}

/// Splits the head's tokens into chunks that take equally many from each row, so all devices work.
class RowChunks {
 public:
  RowChunks(const HeadInput& head, int64_t rows) : head_(head), rows_(rows) {
    HeadInput one_row = head;
    one_row.targets = head.targets.narrow(0, 0, head.targets.size(0) / rows);
    chunks_ = chunks_of(one_row);
  }

  /// `visit` returns per-token tensors, which are concatenated. Each chunk waits for the one
  /// before.
  Tensors map(const std::function<Tensors(const HeadInput&, Range)>& visit) const {
    std::vector<Tensors> results;
    for (const Range chunk : chunks_) {
      HeadInput part = head_;
      part.hidden = of(head_.hidden, chunk);
      part.targets = of(head_.targets, chunk);
      part.chunk = part.targets.size(0);
      if (!results.empty())
        part.hidden = xla::optimization_barrier({part.hidden, results.back().back()}).front();
      results.push_back(visit(part, chunk));
    }
    Tensors joined;
    for (size_t index = 0; index < results.front().size(); ++index) {
      Tensors parts;
      for (const Tensors& result : results) parts.push_back(by_row(result[index]));
      joined.push_back(at::cat(parts, 1).flatten(0, 1));
    }
    return joined;
  }

  Tensor of(const Tensor& x, Range chunk) const {
    return pinned_to_rows(by_row(x).narrow(1, chunk.begin, chunk.size()).flatten(0, 1));
  }

 private:
  Tensor by_row(const Tensor& x) const { return x.unflatten(0, {rows_, x.size(0) / rows_}); }

  const HeadInput& head_;
  int64_t rows_;
  std::vector<Range> chunks_;
};

}  // namespace

// Without constraints, the partitioner may all-gather the rows to compute each shard of the result.
void XlaKernels::linear_backward_weight(const Tensor& gradient, const Tensor& x,
                                        const Tensor& weight_gradient,
                                        const Tensor& bias_gradient) const {
  const bool is_column_parallel = gradient.size(-1) != options_.hidden;
  ReferenceKernels::linear_backward_weight(pinned_to_rows(gradient, is_column_parallel),
                                           pinned_to_rows(x, !is_column_parallel), weight_gradient,
                                           bias_gradient);
}

NormOutput XlaKernels::add_norm(const Tensor& residual, const Tensor& branch, const Norm& norm,
                                DType compute) const {
  return ReferenceKernels::add_norm(pinned_to_rows(residual), pinned_to_rows(branch), norm,
                                    compute);
}

// Without the barriers, the compiler would keep the forward pass's float32 results in memory for
// the next two functions.
Residual XlaKernels::add_norm_backward(const NormOutput& gradient, const Tensor& sum,
                                       const Norm& norm, const Tensor& weight_gradient,
                                       const Tensor& bias_gradient, bool has_branch) const {
  return ReferenceKernels::add_norm_backward(
      {pinned_to_rows(gradient.sum), pinned_to_rows(gradient.output)},
      xla::optimization_barrier({sum, gradient.output}).front(), norm, weight_gradient,
      bias_gradient, has_branch);
}

Tensor XlaKernels::activate_backward(const Tensor& gradient, const Tensor& x, Activation activation,
                                     bool gated) const {
  return ReferenceKernels::activate_backward(
      gradient, xla::optimization_barrier({x, gradient}).front(), activation, gated);
}

TokenScores XlaKernels::score_targets(const HeadInput& head) const {
  const Tensors all = RowChunks(head, options_.rows).map([&](const HeadInput& part, Range) {
    const auto [log_probs, correct, losses] = ReferenceKernels::score_targets(part);
    return Tensors{log_probs, correct, losses};
  });
  return {all[0], all[1], all[2]};
}

HeadGradient XlaKernels::cross_entropy(const HeadInput& head, const Tensor& token_weights,
                                       const Tensor& weight_gradient) const {
  // `token_weights` may come from `score_targets`, whose logits must not be kept for reuse here.
  HeadInput tied = head;
  tied.hidden = xla::optimization_barrier({head.hidden, token_weights}).front();
  const RowChunks chunks(tied, options_.rows);
  const Tensors all = chunks.map([&](const HeadInput& part, Range chunk) {
    const auto [scores, hidden] =
        ReferenceKernels::cross_entropy(part, chunks.of(token_weights, chunk), weight_gradient);
    return Tensors{scores.log_probs, scores.correct, scores.losses, hidden};
  });
  return {{all[0], all[1], all[2]}, all[3]};
}

}  // namespace weft
