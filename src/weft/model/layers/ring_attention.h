#pragma once

#include "weft/kernels/kernels.h"
#include "weft/mesh/mesh.h"

namespace weft {

/// The attention of this rank's heads and queries. Along sp the keys and values go round a ring:
/// a rank receives the next block while it works on the current one, and saves only its own for the
/// backward pass.
class RingAttention {
 public:
  /// `alibi_slopes` is [all heads, 1], or undefined.
  RingAttention(const HeadSizes& sizes, const Mesh& mesh, const Kernels& kernels,
                const Tensor& alibi_slopes);

  /// Views the qkv output as [rows, tokens, all heads, head_dim]; q, k and v lie along dimension 2.
  Tensor unfuse(const Tensor& qkv) const;
  Heads split(const Tensor& fused) const;
  Tensor queries_and_keys(const Tensor& fused) const;

  /// Attends to the given keys only, without the ring.
  AttentionResult attend(const Heads& heads, const AttentionMask& mask) const;

  /// `ring` has each sp rank's token positions. The mask's keys are taken from there.
  AttentionResult forward(const Tensor& fused, AttentionMask mask,
                          const std::vector<TokenPositions>& ring) const;

  /// Returns the gradient of `fused`.
  Tensor backward(const Tensor& gradient, const Tensor& fused, AttentionMask mask,
                  const std::vector<TokenPositions>& ring, const AttentionResult& attended) const;

 private:
  /// A range of heads in which every key-value head serves the same number of query heads, as the
  /// kernel requires. A tp rank whose heads start or end inside a group has up to three runs.
  struct Run {
    Range heads;
    Range kv_heads;
  };

  /// The mask with ALiBi's bias for those heads, if the model has it.
  AttentionMask biased(AttentionMask mask, Range heads) const;

  void attend_backward(const Tensor& gradient, const Heads& heads, const AttentionMask& mask,
                       const AttentionResult& attended, const Heads& result) const;

  Tensor keys_and_values(const Tensor& fused) const;
  Heads with_block(const Tensor& q, const Tensor& block) const;

  /// The sp rank whose keys this rank holds at this step of the ring.
  int holder(int step) const;
  /// Sends this step's block, or its gradient, to the next rank, and receives the previous rank's.
  Pending<Tensor> pass_on(const Tensor& block, int step,
                          const std::vector<TokenPositions>& ring) const;

  const Mesh& mesh_;
  const Kernels& kernels_;
  int64_t head_dim_;
  int64_t heads_;
  int64_t kv_heads_;
  std::vector<Run> runs_;
  Tensor alibi_slopes_;  ///< [this rank's heads, 1], or undefined
};

}  // namespace weft
