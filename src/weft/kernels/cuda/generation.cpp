#include "weft/base/profile.h"
#include "weft/kernels/cuda/cuda_kernels.h"
#include "weft/kernels/cuda/launcher.h"

namespace weft {
namespace {

fused::PagedKeys paged_keys(Launcher& launch, const PagedAttention& input) {
  return {.heads = input.heads(),
          .kv_heads = input.kv_heads(),
          .head_dim = launch.size(input.head_dim()),
          .group = input.group,
          .first_head = input.first_head,
          .most_keys = launch.size(input.most_keys()),
          .window = input.window.value_or(INT64_MAX),
          .pages =
              launch.unaligned<const int64_t>(input.pages, input.sequences() * input.pages.size(1)),
          .positions = launch.unaligned<const int64_t>(input.positions, input.sequences())};
}

}  // namespace

AttentionResult CudaKernels::paged_attention(const PagedAttention& input) const {
  const Profile::Section section("paged attention");
  if (lacks(Operation::paged_attention) || input.heads() == 0)
    return ReferenceKernels::paged_attention(input);
  const Tensor& qkv = input.qkv;
  const int64_t sequences = input.sequences();
  const int64_t heads = input.heads();
  if (input.new_slots.defined()) {
    const Tensors parts = qkv[0].split_with_sizes({heads, input.kv_heads(), input.kv_heads()}, 1);
    input.keys.index_copy_(0, input.new_slots, parts[1]);
    input.values.index_copy_(0, input.new_slots, parts[2]);
  }
  const Tensor scores = qkv.new_empty({sequences, heads, input.most_keys()}, at::kFloat);
  const Tensor sums = qkv.new_empty({1, heads, sequences}, at::kFloat);
  const Tensor terms = qkv.new_empty({divide_up(input.most_keys(), fused::PagedValues::block_keys),
                                      sequences, heads, input.head_dim()},
                                     at::kFloat);

  Launcher scoring(gpu_, qkv.scalar_type());
  scoring.over_values(
      fused::PagedScores{paged_keys(scoring, input), static_cast<float>(input.scale),
                         static_cast<float>(input.soft_cap.value_or(0)),
                         scoring.reads(qkv, qkv.numel()),
                         scoring.reads(input.keys, input.keys.numel()),
                         scoring.unaligned<const float>(input.key_bias, heads * input.most_keys()),
                         scoring.unaligned<float>(scores, scores.numel())},
      scores.numel());
  Launcher summing(gpu_, qkv.scalar_type());
  summing.over_rows(fused::PagedLogSumExp{paged_keys(summing, input), sequences,
                                          summing.unaligned<const float>(scores, scores.numel()),
                                          summing.unaligned<float>(sums, sums.numel())},
                    sequences * heads, input.most_keys());
  Launcher weighing(gpu_, qkv.scalar_type());
  weighing.over_values(fused::PagedValues{paged_keys(weighing, input), sequences,
                                          weighing.unaligned<const float>(scores, scores.numel()),
                                          weighing.unaligned<const float>(sums, sums.numel()),
                                          weighing.reads(input.values, input.keys.numel()),
                                          weighing.writes_float(terms, terms.numel())},
                       terms.numel());
  return {terms.sum(0, /*keepdim=*/true).to(qkv.scalar_type()), sums};
}

SampledTokens CudaKernels::sample(const Sampling& input) const {
  const Profile::Section section("sampling");
  if (lacks(Operation::sampling)) return ReferenceKernels::sample(input);
  const int64_t rows = input.logits.size(0);
  const int64_t vocabulary = input.logits.size(1);
  SampledTokens result{input.keys.new_empty({rows}), input.logits.new_empty({rows}),
                       input.logits.new_empty({rows})};
  Launcher launch(gpu_, at::kFloat);
  launch.over_rows(fused::Sample{vocabulary, input.usable,
                                 launch.unaligned<const float>(input.logits, rows * vocabulary),
                                 launch.unaligned<const float>(input.scores, rows * vocabulary),
                                 launch.unaligned<const float>(input.options, 4 * rows),
                                 launch.unaligned<const int64_t>(input.keys, rows),
                                 launch.unaligned<int64_t>(result.tokens, rows),
                                 launch.unaligned<float>(result.log_probs, rows),
                                 launch.unaligned<float>(result.entropies, rows)},
                   rows, vocabulary);
  return result;
}

}  // namespace weft
