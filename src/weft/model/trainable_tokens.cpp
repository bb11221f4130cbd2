#include "weft/model/trainable_tokens.h"

#include <ATen/ops/embedding.h>
#include <ATen/ops/tensor.h>

#include "weft/kernels/options.h"
#include "weft/kernels/streams.h"

namespace weft {
namespace {

Tensor capped_logits(const Tensor& logits, std::optional<double> cap) {
  return cap ? logits.div(*cap).tanh().mul(*cap) : logits;
}

/// The kernels do not return the log-sum-exp, but it is the target's logit minus its
/// log-probability.
Tensor log_sum_exp_of(const HeadInput& head, const Tensor& log_probs) {
  Tensor logits = log_probs.new_zeros(log_probs.sizes());
  if (const int64_t height = head.weight.size(0); height > 0) {
    const Tensor own = head.targets.sub(head.first_vocab_row);
    const Tensor rows = own.clamp(0, height - 1);
    logits = at::embedding(head.weight, rows)
                 .to(head.hidden.scalar_type())
                 .to(at::kFloat)
                 .mul_(head.hidden)
                 .sum(1)
                 .masked_fill(own.ne(rows), 0);
  }
  if (head.sum_over_ranks) logits = head.sum_over_ranks(logits);
  return capped_logits(logits, head.soft_cap).sub(log_probs);
}

}  // namespace

TrainableTokens::TrainableTokens(const Weight& rows, std::span<const int64_t> ids, Range vocabulary,
                                 at::Device device)
    : rows_(rows) {
  std::vector<int64_t> own;
  std::vector<int64_t> places;
  for (int64_t place = 0; place < std::ssize(ids); ++place) {
    if (!vocabulary.overlaps({ids[place], ids[place] + 1})) continue;
    own.push_back(ids[place]);
    places.push_back(place);
  }
  if (own.empty()) return;
  const Tensor on_host = at::tensor(own, at::kLong);
  ids_ = upload(on_host, device);
  in_rows_ = upload(at::tensor(places, at::kLong), device);
  in_table_ = upload(on_host.sub(vocabulary.begin), device);
}

Tensor TrainableTokens::written_into(const Tensor& table) const {
  if (!ids_.defined()) return table;
  const Tensor rows = rows_.value().index_select(0, in_rows_).to(table.scalar_type());
  return table.is_xla() ? table.index_copy(0, in_table_, rows)
                        : table.index_copy_(0, in_table_, rows);
}

void TrainableTokens::embedding_backward(const Tensor& tokens, const Tensor& gradient, double scale,
                                         std::optional<int64_t> padding_token) const {
  if (!ids_.defined() || rows_.is_frozen()) return;
  Tensor matches = ids_.unsqueeze(1).eq(tokens);
  if (padding_token) matches = matches.logical_and(tokens.ne(*padding_token));
  rows_.gradient().index_add_(0, in_rows_, matches.to(at::kFloat).mm(gradient).mul(scale));
}

void TrainableTokens::add_gradient_of_logits(const Tensor& gradient, const Tensor& hidden) const {
  if (!ids_.defined() || rows_.is_frozen()) return;
  const Tensor own = gradient.index_select(1, in_table_).to(at::kFloat);
  rows_.gradient().index_add_(0, in_rows_, own.t().mm(hidden.to(at::kFloat)));
}

void TrainableTokens::head_backward(const HeadInput& head, const Tensor& log_probs,
                                    const Tensor& token_weights) const {
  if (rows_.is_frozen()) return;
  const Tensor log_sum_exp = log_sum_exp_of(head, log_probs);
  if (!ids_.defined()) return;
  const Tensor hidden = head.hidden.to(at::kFloat);
  const Tensor rows =
      head.weight.index_select(0, in_table_).to(head.hidden.scalar_type()).to(at::kFloat);
  const Tensor logits = capped_logits(rows.mm(hidden.t()), head.soft_cap);  // [rows, tokens]
  const auto [smoothing, z_loss] = head.terms;
  Tensor gradient = logits.sub(log_sum_exp)
                        .clamp_max(0)
                        .exp()
                        .mul(log_sum_exp.mul(2 * z_loss).add(1))
                        .sub(smoothing_per_class(head))
                        .add(ids_.unsqueeze(1).eq(head.targets).to(at::kFloat), smoothing - 1)
                        .mul(token_weights)
                        .masked_fill(head.targets.eq(no_target), 0);
  if (head.soft_cap) gradient = gradient.mul(logits.div(*head.soft_cap).square().neg().add(1));
  rows_.gradient().index_add_(0, in_rows_, gradient.mm(hidden));
}

}  // namespace weft
