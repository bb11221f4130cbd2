#pragma once

#include "weft/kernels/kernels.h"
#include "weft/mesh/mesh.h"

namespace weft {

/// The attention of this rank's heads and queries. Along sp the keys and values go round a ring:
/// while a rank works on one block of them the next is on its way, and it keeps none but its own.
class RingAttention {
 public:
  /// `alibi_slopes` is [all heads, 1], or undefined.
  RingAttention(const HeadSizes& sizes, const Mesh& mesh, const Kernels& kernels,
                const Tensor& alibi_slopes);

  /// [rows, tokens, all heads, head_dim] of the fused product; q, k and v lie along dimension 2.
  Tensor unfuse(const Tensor& qkv) const;
  Heads split(const Tensor& fused) const;
  Tensor queries_and_keys(const Tensor& fused) const;

  /// On this rank's keys alone.
  AttentionResult attend(const Heads& heads, const AttentionMask& mask) const;

  /// `ring` has the places of each sp rank's tokens. The mask's keys are taken from there.
  AttentionResult forward(const Tensor& fused, AttentionMask mask,
                          const std::vector<TokenPositions>& ring) const;

  /// Returns the gradient of `fused`.
  Tensor backward(const Tensor& gradient, const Tensor& fused, AttentionMask mask,
                  const std::vector<TokenPositions>& ring, const AttentionResult& attended) const;

 private:
  /// Heads in which each key-value head serves equally many, as the kernel needs. A share that
  /// starts or ends inside a group has up to three runs.
  struct Run {
    Range heads;
    Range kv_heads;
  };

  /// With ALiBi's term for those heads, if the model has it.
  AttentionMask biased(AttentionMask mask, Range heads) const;

  void attend_backward(const Tensor& gradient, const Heads& heads, const AttentionMask& mask,
                       const AttentionResult& attended, const Heads& result) const;

  Tensor keys_and_values(const Tensor& fused) const;
  Heads with_block(const Tensor& q, const Tensor& block) const;

  /// Whose keys this rank has after so many steps of the ring.
  int holder(int step) const;
  /// Hands on a tensor that belongs to the block of that step.
  Pending<Tensor> pass_on(const Tensor& block, int step,
                          const std::vector<TokenPositions>& ring) const;

  const Mesh& mesh_;
  const Kernels& kernels_;
  int64_t head_dim_;
  int64_t heads_;
  int64_t kv_heads_;
  std::vector<Run> runs_;
  Tensor alibi_slopes_;  ///< [this rank's heads, 1], or absent
};

}  // namespace weft
