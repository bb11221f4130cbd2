#include <cmath>

#include <ATen/ops/tensor.h>

#include "weft/base/profile.h"
#include "weft/kernels/cuda/cuda_kernels.h"
#include "weft/kernels/cuda/cudnn_attention.h"
#include "weft/kernels/cuda/sequences.h"
#include "weft/kernels/cuda/varlen.h"
#include "weft/kernels/options.h"
#include "weft/kernels/reference/blockwise.h"
#include "weft/kernels/streams.h"

namespace weft {
namespace {

/// Concatenates some ranges of tokens. If they are already adjacent, nothing is copied.
class ChosenTokens {
 public:
  ChosenTokens(const std::vector<Range>& runs, at::Device device)
      : span_{runs.front().begin, runs.back().end} {
    const auto has_gap = [](Range before, Range after) { return before.end != after.begin; };
    if (std::ranges::adjacent_find(runs, has_gap) == runs.end()) return;
    std::vector<int64_t> tokens;
    for (const Range run : runs) {
      for (int64_t token = run.begin; token < run.end; ++token) tokens.push_back(token);
    }
    indices_ = upload_once(at::tensor(tokens, at::kLong), device);
  }

  bool are_all_of(const Tensor& all) const {
    return !indices_.defined() && span_.size() == all.size(0);
  }

  Tensor from(const Tensor& all) const {
    return indices_.defined() ? all.index_select(0, indices_) : rows_of(all, span_);
  }

  void into(const Tensor& all, const Tensor& values) const {
    indices_.defined() ? all.index_copy_(0, indices_, values) : rows_of(all, span_).copy_(values);
  }

 private:
  Range span_;
  Tensor indices_;
};

struct AttentionPart {
  Heads of(const Heads& all) const {
    return {queries.from(all.q), keys.from(all.k), keys.from(all.v)};
  }

  ChosenTokens queries;
  ChosenTokens keys;
  VarlenCall call;
};

using SequenceSpan = std::span<const Sequences::Sequence>;

/// Limits the sequences per call, so that padding at most doubles the scratch memory. Flash's
/// backward pass adds a granule per sequence, and the memory-efficient kernel pads all to the
/// longest.
size_t count_for_one_call(SequenceSpan sequences, VarlenKernel kernel, int64_t tokens,
                          bool is_backward) {
  constexpr int64_t granule = 128;
  constexpr int64_t few = 32;
  sequences = sequences.first(std::min<size_t>(sequences.size(), most_sequences));
  if (kernel == VarlenKernel::flash) {
    return is_backward ? std::min<size_t>(sequences.size(), std::max(few, tokens / granule))
                       : sequences.size();
  }
  int64_t longest = 0;
  int64_t total = 0;
  for (size_t count = 0; count < sequences.size(); ++count) {
    const int64_t length = round_up(sequences[count].queries.size(), granule);
    longest = std::max(longest, length);
    total += length;
    if (longest * static_cast<int64_t>(count + 1) > 2 * total) return count;
  }
  return sequences.size();
}

/// Returns nullopt where libtorch's kernels do not apply.
std::optional<Sequences> sequences_for_libtorch(const Tensor& q, const AttentionMask& mask) {
  check_options(mask);
  if (mask.soft_cap || mask.key_bias.defined() || q.numel() == 0) return std::nullopt;
  return as_sequences(mask);
}

/// The calls of a variable-length kernel, or nullopt where neither kernel applies.
std::optional<std::vector<AttentionPart>> plan_parts(const GpuInfo& gpu_info, const Tensor& q,
                                                     const std::optional<Sequences>& sequences,
                                                     double scale, bool is_backward) {
  if (!sequences) return std::nullopt;
  const VarlenKernel kernel = varlen_kernel_for(gpu_info, q.scalar_type(), q.size(3));
  std::vector<AttentionPart> parts;
  for (SequenceSpan rest = sequences->list; !rest.empty();) {
    std::vector<Range> queries;
    std::vector<Range> keys;
    VarlenCall::Lengths lengths;
    const size_t count = count_for_one_call(rest, kernel, q.size(0) * q.size(1), is_backward);
    for (const Sequences::Sequence& sequence : rest.first(count)) {
      lengths.queries.push_back(queries.emplace_back(sequence.queries).size());
      lengths.keys.push_back(keys.emplace_back(sequence.keys).size());
    }
    // This kernel's backward pass counts the window from the first key, whatever the alignment.
    const bool is_unsupported = kernel == VarlenKernel::memory_efficient && is_backward &&
                                sequences->window && lengths.queries != lengths.keys;
    if (is_unsupported) return std::nullopt;
    rest = rest.subspan(queries.size());
    parts.push_back(
        {{queries, q.device()},
         {keys, q.device()},
         {kernel, std::move(lengths), sequences->window, sequences->is_causal, scale, q.device()}});
  }
  return parts;
}

Heads with_rows_joined(const Heads& heads) {
  return {heads.q.flatten(0, 1), heads.k.flatten(0, 1), heads.v.flatten(0, 1)};
}

void copy_heads(const Heads& source, const Heads& target) {
  for (const auto part : {&Heads::q, &Heads::k, &Heads::v})
    (target.*part).copy_((source.*part).reshape((target.*part).sizes()));
}

}  // namespace

AttentionResult CudaKernels::attention(const Heads& heads, const AttentionMask& mask) const {
  const Profile::Section section("attention");
  const std::optional<Sequences> sequences = sequences_for_libtorch(heads.q, mask);
  if (sequences && !lacks(Operation::cudnn_attention)) {
    if (const auto call = CudnnAttention::plan(gpu_, heads, *sequences, mask.scale))
      return call->forward();
  }
  const auto parts = plan_parts(gpu_.info(), heads.q, sequences, mask.scale, /*is_backward=*/false);
  if (!parts || lacks(Operation::attention)) return blockwise_attention(heads, mask);
  const Heads all = with_rows_joined(heads);
  AttentionResult flat;
  if (parts->size() == 1 && parts->front().queries.are_all_of(all.q)) {
    flat = parts->front().call.forward(parts->front().of(all));
  } else {
    flat = {all.q.new_zeros(all.q.sizes()),
            all.q.new_full({all.q.size(1), all.q.size(0)}, -INFINITY, at::kFloat)};
    for (const AttentionPart& part : *parts) {
      const AttentionResult some = part.call.forward(part.of(all));
      part.queries.into(flat.output, some.output);
      part.queries.into(flat.log_sum_exp.t(), some.log_sum_exp.t());
    }
  }
  const Tensor& q = heads.q;
  return {flat.output.contiguous().view(q.sizes()),
          flat.log_sum_exp.unflatten(1, {q.size(0), q.size(1)}).transpose(0, 1).contiguous()};
}

void CudaKernels::attention_backward(const Tensor& gradient, const Heads& heads,
                                     const AttentionMask& mask, const AttentionResult& attended,
                                     const Heads& heads_gradient) const {
  const Profile::Section section("attention, backward");
  const std::optional<Sequences> sequences = sequences_for_libtorch(heads.q, mask);
  if (sequences && !lacks(Operation::cudnn_attention)) {
    if (const auto call = CudnnAttention::plan(gpu_, heads, *sequences, mask.scale)) {
      copy_heads(call->backward(gradient, attended), heads_gradient);
      return;
    }
  }
  const auto parts = plan_parts(gpu_.info(), heads.q, sequences, mask.scale, /*is_backward=*/true);
  if (!parts || lacks(Operation::attention)) {
    blockwise_attention_backward(gradient, heads, mask, attended, heads_gradient);
    return;
  }
  const Heads all = with_rows_joined(heads);
  const auto backward = [&](const AttentionPart& part) {
    const Tensor sums = attended.log_sum_exp.transpose(1, 2).flatten(0, 1);
    return part.call.backward(
        part.queries.from(gradient.flatten(0, 1)), part.of(all),
        {part.queries.from(attended.output.flatten(0, 1)), part.queries.from(sums).t()});
  };
  Heads flat;
  if (parts->size() == 1 && parts->front().queries.are_all_of(all.q) &&
      parts->front().keys.are_all_of(all.k)) {
    flat = backward(parts->front());
  } else {
    flat = {all.q.new_zeros(all.q.sizes()), all.k.new_zeros(all.k.sizes()),
            all.v.new_zeros(all.v.sizes())};
    for (const AttentionPart& part : *parts) {
      const Heads some = backward(part);
      part.queries.into(flat.q, some.q);
      part.keys.into(flat.k, some.k);
      part.keys.into(flat.v, some.v);
    }
  }
  copy_heads(flat, heads_gradient);
}

}  // namespace weft
