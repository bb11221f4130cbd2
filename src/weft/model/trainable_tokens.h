#pragma once

#include "weft/kernels/kernels.h"
#include "weft/model/weight.h"

namespace weft {

/// The embedding or the head, frozen except for the rows of a few tokens, as with PEFT's
/// `trainable_token_indices`. Those rows are a weight of their own, so the table needs no gradient
/// and no optimizer state.
class TrainableTokens {
 public:
  /// `rows` has one row per id. `vocabulary` is this rank's part of the table's rows.
  TrainableTokens(const Weight& rows, std::span<const int64_t> ids, Range vocabulary,
                  at::Device device);

  /// This rank's part of the table, with the trained rows written in. Except on XLA this happens in
  /// place, which is safe because the frozen rows that it overwrites are never saved.
  Tensor written_into(const Tensor& table) const;

  /// tokens: [n]. `gradient`, [n, hidden], is the gradient of their embeddings after `scale`.
  void embedding_backward(const Tensor& tokens, const Tensor& gradient, double scale,
                          std::optional<int64_t> padding_token) const;

  /// Adds to the trained rows the gradient that `Kernels::cross_entropy` would give them if the
  /// whole head trained. `log_probs` come from that call. Collective along tp.
  void head_backward(const HeadInput& head, const Tensor& log_probs,
                     const Tensor& token_weights) const;

  /// The same, from the gradient of this rank's logits, [tokens, vocab rows].
  void add_gradient_of_logits(const Tensor& gradient, const Tensor& hidden) const;

 private:
  const Weight& rows_;
  /// For the tokens in this rank's part: their ids, and their rows in `rows_` and in the table.
  Tensor ids_;
  Tensor in_rows_;
  Tensor in_table_;
};

}  // namespace weft
