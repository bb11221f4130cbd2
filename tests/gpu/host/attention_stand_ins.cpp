// CPU stand-ins for libtorch's CUDA attention operators, as docs/gpus.md describes them. They
// refuse what the real ones refuse or silently get wrong, leave NaN where those leave memory unset,
// and round to bfloat16 where those do. They share no code with weft's own attention.

#include <cmath>

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/empty_like.h>
#include <torch/library.h>

#include "weft/base/error.h"
#include "weft/kernels/tensor.h"

namespace weft {
namespace {

void require(bool holds, const char* what) {
  if (!holds) fail("libtorch's attention needs {}", what);
}

/// An operator's arguments by name, since releases add some.
class Arguments {
 public:
  Arguments(const c10::OperatorHandle& op, torch::jit::Stack& stack) {
    const auto& listed = op.schema().arguments();
    for (size_t index = listed.size(); index-- > 0;)
      values_[listed[index].name()] = torch::jit::pop(stack);
  }

  const c10::IValue& operator[](const std::string& name) const { return values_.at(name); }
  Tensor tensor(const std::string& name) const { return values_.at(name).toTensor(); }

  /// [tokens, heads, head_dim]
  Tensor heads(const std::string& name, bool is_batched) const {
    const Tensor x = tensor(name);
    require(is_batched ? x.dim() == 4 && x.size(0) == 1 : x.dim() == 3, "other dimensions");
    require(x.stride(-1) == 1 && x.size(-1) % 8 == 0 && x.stride(-2) % 8 == 0 &&
                x.stride(-3) % 8 == 0 && x.storage_offset() % 8 == 0,
            "heads that are aligned to 8 values");
    return is_batched ? x[0] : x;
  }

  std::vector<Range> sequences(const std::string& starts, const std::string& most,
                               int64_t tokens) const {
    const Tensor x = tensor(starts);
    require(x.scalar_type() == at::kInt && x.is_contiguous(), "contiguous int32 starts");
    const auto at = x.accessor<int32_t, 1>();
    std::vector<Range> all;
    for (int64_t index = 1; index < x.size(0); ++index) all.push_back({at[index - 1], at[index]});
    require(!all.empty() && all.front().begin == 0 && all.back().end == tokens, "all tokens used");
    const int64_t limit = values_.at(most).toInt();
    for (const Range range : all)
      require(!range.empty() && range.size() <= limit && limit <= tokens, "the longest length");
    return all;
  }

 private:
  std::map<std::string, c10::IValue> values_;
};

/// Causal from the bottom right, or without a mask. Results are float32, with a key-value head for
/// each head.
struct Problem {
  /// [heads, tokens, head_dim] of one sequence.
  Tensor part(const Tensor& x, Range tokens) const {
    return rows_of(x, tokens)
        .to(at::kFloat)
        .repeat_interleave(q.size(1) / x.size(1), 1)
        .transpose(0, 1);
  }

  Tensor rounded(const Tensor& x) const { return x.to(q.scalar_type()).to(at::kFloat); }

  Tensor scores(size_t index) const {
    const int64_t count = keys[index].size();
    Tensor all = part(q, queries[index]).bmm(part(k, keys[index]).mT()).mul(scale);
    if (!is_causal) {
      require(window == INT32_MAX, "no window without a causal mask");
      return all;
    }
    require(count >= queries[index].size(), "a key for each query");
    const Tensor behind = at::arange(count - queries[index].size(), count, at::kLong)
                              .unsqueeze(1)
                              .sub(at::arange(count, at::kLong));
    return all.masked_fill(behind.lt(0).logical_or(behind.ge(window)), -INFINITY);
  }

  /// `sums_of` gives a sequence's log-sum-exp as [heads, queries].
  Tensor forward(const std::function<Tensor(size_t)>& sums_of) const {
    Tensor output = q.new_empty(q.sizes());
    for (size_t index = 0; index < queries.size(); ++index) {
      const Tensor all = scores(index);
      sums_of(index).copy_(all.logsumexp(2));
      const Tensor weights = all.sub(all.amax(2, true)).exp();
      rows_of(output, queries[index])
          .copy_(
              rounded(weights).bmm(part(v, keys[index])).div(weights.sum(2, true)).transpose(0, 1));
    }
    return output;
  }

  Tensors backward(const Tensor& gradient, const Tensor& output,
                   const std::function<Tensor(size_t)>& sums_of) const {
    const Shape expanded{k.size(0), q.size(1), q.size(2)};
    Tensors results{q.new_empty(q.sizes()), q.new_empty(expanded), q.new_empty(expanded)};
    for (size_t index = 0; index < queries.size(); ++index) {
      const Range own = queries[index];
      const Range seen = keys[index];
      const Tensor upstream = part(gradient, own);
      const Tensor weights = scores(index).sub(sums_of(index).unsqueeze(2)).exp();
      const Tensor of_scores = rounded(weights.mul(
          upstream.bmm(part(v, seen).mT()).sub(upstream.mul(part(output, own)).sum(2, true))));
      rows_of(results[0], own).transpose(0, 1).copy_(of_scores.bmm(part(k, seen)).mul(scale));
      rows_of(results[1], seen).transpose(0, 1).copy_(of_scores.mT().bmm(part(q, own)).mul(scale));
      rows_of(results[2], seen).transpose(0, 1).copy_(rounded(weights).mT().bmm(upstream));
    }
    return results;
  }

  /// Adds up the gradients of the heads that share a key-value head.
  Tensor grouped(const Tensor& x) const { return x.unflatten(1, {k.size(1), -1}).sum(2); }

  Tensor q, k, v;
  std::vector<Range> queries, keys;
  double scale;
  int64_t window;
  bool is_causal = true;
};

Problem flash_problem(const Arguments& all) {
  const Tensor q = all.heads("query", false);
  const Tensor k = all.heads("key", false);
  require(q.scalar_type() == at::kBFloat16 && q.size(2) <= 256, "bfloat16 heads up to 256");
  require(all["dropout_p"].toDouble() == 0, "no dropout");
  const c10::IValue& left = all["window_size_left"];
  return {q,
          k,
          all.heads("value", false),
          all.sequences("cum_seq_q", "max_q", q.size(0)),
          all.sequences("cum_seq_k", "max_k", k.size(0)),
          all["scale"].toDouble(),
          left.isNone() ? INT32_MAX : left.toInt() + 1,
          all["is_causal"].toBool()};
}

void flash_forward(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const Problem problem = flash_problem({op, *stack});
  const Tensor& q = problem.q;
  const Tensor sums = q.new_empty({q.size(1), q.size(0)}, at::kFloat);
  const Tensor output =
      problem.forward([&](size_t index) { return rows_of(sums.t(), problem.queries[index]).t(); });
  torch::jit::push(*stack, output, sums, q.new_empty({2}, at::kUInt64),
                   q.new_empty({}, at::kUInt64), q.new_empty({0}));
}

void flash_backward(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const Arguments all(op, *stack);
  const Problem problem = flash_problem(all);
  const Tensor sums = all.tensor("logsumexp");
  require(sums.scalar_type() == at::kFloat && sums.is_contiguous() &&
              sums.sizes() == at::IntArrayRef{problem.q.size(1), problem.q.size(0)},
          "a contiguous float32 log-sum-exp of [heads, queries]");
  const Tensors results =
      problem.backward(all.heads("grad_out", false), all.heads("out", false),
                       [&](size_t index) { return rows_of(sums.t(), problem.queries[index]).t(); });
  torch::jit::push(*stack, results[0], problem.grouped(results[1]), problem.grouped(results[2]));
}

Problem efficient_problem(const Arguments& all) {
  const Tensor q = all.heads("query", true);
  const Tensor k = all.heads("key", true);
  require(q.size(1) == k.size(1), "as many heads of keys as of queries");
  const int64_t mask = all["custom_mask_type"].toInt();
  require((mask == 0 || mask == 2) && all["bias"].isNone(), "no mask, or a causal one");
  const c10::IValue& window = all["window_size"];
  return {q,
          k,
          all.heads("value", true),
          all.sequences("cu_seqlens_q", "max_seqlen_q", q.size(0)),
          all.sequences("cu_seqlens_k", "max_seqlen_k", k.size(0)),
          all["scale"].toDouble(),
          window.isNone() ? INT32_MAX : window.toInt(),
          mask == 2};
}

Shape padded_shape(const Problem& problem, const Arguments& all) {
  return {std::ssize(problem.queries), problem.q.size(1),
          round_up(all["max_seqlen_q"].toInt(), 32)};
}

void efficient_forward(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const Arguments all(op, *stack);
  const Problem problem = efficient_problem(all);
  const Tensor sums = problem.q.new_full(padded_shape(problem, all), NAN, at::kFloat);
  const Tensor output = problem.forward([&](size_t index) {
    return sums[static_cast<int64_t>(index)].narrow(1, 0, problem.queries[index].size());
  });
  const Tensor unread = sums.new_empty({}, at::kLong);
  torch::jit::push(*stack, output.unsqueeze(0), sums, unread, unread.clone(), all["max_seqlen_q"],
                   all["max_seqlen_k"]);
}

void efficient_backward(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const Arguments all(op, *stack);
  const Problem problem = efficient_problem(all);
  const Tensor sums = all.tensor("logsumexp");
  require(sums.is_contiguous() && sums.sizes() == padded_shape(problem, all), "padded sums");
  require(all.tensor("out").is_contiguous(), "a contiguous output");
  const Tensors results =
      problem.backward(all.heads("grad_out_", true), all.heads("out", true), [&](size_t index) {
        const int64_t length = problem.queries[index].size();
        const Tensor own = sums[static_cast<int64_t>(index)];
        require(own.slice(1, length).isposinf().all().item<bool>(), "infinity in the padding");
        require(all["window_size"].isNone() || length == problem.keys[index].size(),
                "as many queries as keys in a window");
        return own.narrow(1, 0, length);
      });
  torch::jit::push(*stack, results[0].unsqueeze(0), results[1].unsqueeze(0),
                   results[2].unsqueeze(0), Tensor());
}

/// [sequences, heads, length, head_dim] as [tokens, heads, head_dim].
Tensor cudnn_tokens(const Tensor& x) {
  require(x.dim() == 4 && x.scalar_type() == at::kBFloat16 && x.size(3) <= 256,
          "bfloat16 heads up to 256");
  const auto is_aligned = [](int64_t stride) { return stride % 8 == 0; };
  require(x.stride(3) == 1 && std::ranges::all_of(x.strides().slice(0, 3), is_aligned) &&
              is_aligned(x.size(3)) && is_aligned(x.storage_offset()),
          "heads that are aligned to 8 values");
  return x.transpose(1, 2).flatten(0, 1);
}

/// Laid out as `empty_like` does.
Tensor cudnn_result(const Tensor& tokens, const Tensor& like) {
  return at::empty_like(like).copy_(tokens.unflatten(0, {like.size(0), -1}).transpose(1, 2));
}

Problem cudnn_problem(const Arguments& all) {
  const char* fault = std::getenv("WEFT_SIMULATED_CUDNN_FAULT");
  const Tensor q = all.tensor("query");
  if (fault != nullptr && std::to_string(q.size(3)) == fault) fail("cuDNN has no engine for this.");
  const int64_t length = q.size(2);
  require(all.tensor("key").size(2) == length, "as many queries as keys");
  require(all["is_causal"].toBool() && all["dropout_p"].toDouble() == 0, "a causal mask");
  std::vector<Range> sequences;
  sequences.reserve(q.size(0));
  for (int64_t index = 0; index < q.size(0); ++index)
    sequences.push_back(Range{0, length}.shifted(index * length));
  return {cudnn_tokens(q),
          cudnn_tokens(all.tensor("key")),
          cudnn_tokens(all.tensor("value")),
          sequences,
          sequences,
          all["scale"].toDouble(),
          INT32_MAX};
}

void cudnn_forward(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const Arguments all(op, *stack);
  const Tensor q = all.tensor("query");
  const Tensor sums = q.new_empty({q.size(0), q.size(1), q.size(2), 1}, at::kFloat);
  const Tensor output = cudnn_problem(all).forward(
      [&](size_t index) { return sums[static_cast<int64_t>(index)].squeeze(2); });
  const Tensor unread = q.new_empty({}, at::kLong);
  torch::jit::push(*stack, cudnn_result(output, q), sums, Tensor(), Tensor(), q.size(2), q.size(2),
                   unread, unread.clone(), Tensor());
}

void cudnn_backward(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const Arguments all(op, *stack);
  const Problem problem = cudnn_problem(all);
  const Tensor q = all.tensor("query");
  const Tensor sums = all.tensor("logsumexp");
  require(sums.scalar_type() == at::kFloat && sums.is_contiguous() &&
              sums.sizes() == at::IntArrayRef{q.size(0), q.size(1), q.size(2), 1},
          "a contiguous float32 log-sum-exp of [sequences, heads, length, 1]");
  for (const char* name : {"grad_out", "out"})
    require(all.tensor(name).transpose(1, 2).is_contiguous(), "the same strides in every call");
  require(!all.tensor("cum_seq_q").defined() && all["max_q"].toInt() == q.size(2), "one length");
  const Tensors results =
      problem.backward(cudnn_tokens(all.tensor("grad_out")), cudnn_tokens(all.tensor("out")),
                       [&](size_t index) { return sums[static_cast<int64_t>(index)].squeeze(2); });
  torch::jit::push(*stack, cudnn_result(results[0], q),
                   cudnn_result(problem.grouped(results[1]), all.tensor("key")),
                   cudnn_result(problem.grouped(results[2]), all.tensor("value")));
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, CPU, library) {
  using torch::CppFunction;
  library.impl("_flash_attention_forward", CppFunction::makeFromBoxedFunction<flash_forward>());
  library.impl("_flash_attention_backward", CppFunction::makeFromBoxedFunction<flash_backward>());
  library.impl("_efficient_attention_forward",
               CppFunction::makeFromBoxedFunction<efficient_forward>());
  library.impl("_efficient_attention_backward",
               CppFunction::makeFromBoxedFunction<efficient_backward>());
  library.impl("_scaled_dot_product_cudnn_attention",
               CppFunction::makeFromBoxedFunction<cudnn_forward>());
  library.impl("_scaled_dot_product_cudnn_attention_backward",
               CppFunction::makeFromBoxedFunction<cudnn_backward>());
}

}  // namespace weft
