#pragma once

#include "weft/kernels/kernels.h"
#include "weft/mesh/mesh.h"
#include "weft/model/ops.h"

namespace weft {

/// The attention of this rank's heads and queries. Along sp the keys and values go round a ring:
/// a rank receives the next block while it works on the current one, and saves only its own for the
/// backward pass.
class RingAttention {
 public:
  RingAttention(const HeadSizes& sizes, const Mesh& mesh, const Kernels& kernels,
                const PassContext& pass);

  /// Views the qkv output as [rows, tokens, all heads, head_dim]; q, k and v lie along dimension 2.
  Tensor unfuse(const Tensor& qkv) const;
  Heads split(const Tensor& fused) const;
  Tensor queries_and_keys(const Tensor& fused) const;
  /// A block: k and v side by side.
  Tensor keys_and_values(const Tensor& fused) const;
  Heads with_block(const Tensor& q, const Tensor& block) const;

  /// The mask with ALiBi's bias for those heads, if the model has it.
  AttentionMask biased(AttentionMask mask, Range heads) const;

  /// Attends to the given keys only, without the ring.
  AttentionResult attend(const Heads& heads, const AttentionMask& mask) const;

  /// The mask's keys are filled in from the pass.
  AttentionResult forward(const Tensor& fused, const AttentionMask& mask) const;

  /// Returns the gradient of `fused`.
  Tensor backward(const Tensor& gradient, const Tensor& fused, const AttentionMask& mask,
                  const AttentionResult& attended) const;

 private:
  /// A range of heads in which every key-value head serves the same number of query heads, as the
  /// kernel requires. A tp rank whose heads start or end inside a group has up to three runs.
  struct Run {
    Range heads;
    Range kv_heads;
  };

  void attend_backward(const Tensor& gradient, const Heads& heads, const AttentionMask& mask,
                       const AttentionResult& attended, const Heads& result) const;

  /// Attends to the keys and values that rank `owner` computed. With shared prefixes, they are
  /// first written out for each example, one group of examples at a time.
  AttentionResult attend_to_block(const Tensor& q, const Tensor& block, int owner,
                                  AttentionMask mask) const;
  /// Overwrites `q_gradient` and `block_gradient`.
  void attend_to_block_backward(const Tensor& gradient, const Tensor& q, const Tensor& block,
                                int owner, AttentionMask mask, const AttentionResult& attended,
                                const Tensor& q_gradient, const Tensor& block_gradient) const;

  /// The sp rank whose keys this rank holds at this step of the ring.
  int holder(int step) const;
  /// Sends this step's block, or its gradient, to the next rank, and receives the previous rank's.
  Pending<Tensor> pass_on(const Tensor& block, int step) const;

  const Mesh& mesh_;
  const Kernels& kernels_;
  std::vector<TokenPositions> ring_;  ///< each sp rank's token positions
  std::shared_ptr<const ExampleGroups> groups_;
  int64_t head_dim_;
  int64_t heads_;
  int64_t kv_heads_;
  std::vector<Run> runs_;
  Tensor alibi_slopes_;  ///< [this rank's heads, 1], or undefined
};

}  // namespace weft
