#pragma once

#include "weft/kernels/kernels.h"
#include "weft/model/weight.h"

namespace weft {

/// The embedding or the head, frozen but for the rows of a few tokens, as with PEFT's
/// `trainable_token_indices`. Those rows are a weight of their own, so the table needs no gradient
/// and no optimizer state.
class TrainableTokens {
 public:
  /// `rows` has one for each of the `ids`. `vocabulary` is this rank's share of the table's rows.
  TrainableTokens(const Weight& rows, std::span<const int64_t> ids, Range vocabulary,
                  at::Device device);

  /// This rank's share of the table, with the trained rows. It overwrites the frozen ones, which
  /// are never saved, except under XLA.
  Tensor written_into(const Tensor& table) const;

  /// tokens: [n]. `gradient`, [n, hidden], is that of their embeddings before the `scale`.
  void embedding_backward(const Tensor& tokens, const Tensor& gradient, double scale,
                          std::optional<int64_t> padding_token) const;

  /// Adds the rows' share of what `Kernels::cross_entropy` adds to a head that trains whole.
  /// `log_probs` are that call's. A collective along tp.
  void head_backward(const HeadInput& head, const Tensor& log_probs,
                     const Tensor& token_weights) const;

 private:
  const Weight& rows_;
  /// Of the tokens in this rank's share: their ids, and their rows in `rows_` and in the table.
  Tensor ids_;
  Tensor in_rows_;
  Tensor in_table_;
};

}  // namespace weft
