#include "weft/model/layers/expert_parallel.h"

#include <ATen/ops/arange.h>

#include "weft/kernels/streams.h"
#include "weft/model/sharing.h"

namespace weft {
namespace {

class ParallelExperts final : public Experts {
 public:
  ParallelExperts(const std::vector<Mlp>& experts, const ForwardContext& context)
      : experts_(experts),
        context_(context),
        mesh_(context.ops.mesh()),
        kernels_(context.ops.kernels()),
        own_(experts_of(mesh_.index(Axis::ep))),
        is_frozen_(make_experts(experts, {0, std::ssize(experts)}, context)->is_frozen()) {}

  /// Of all ranks' experts, so that all agree on whether there is a backward pass.
  bool is_frozen() const override { return is_frozen_; }

  Tensor forward(const Tensor& x, const Routing& routing, const Tensor& bias) override {
    sorted_ = SortedChoices(routing);
    const Tensor own_choices = exchange_counts(routing);
    Tensors rows{x.index_select(0, sorted_.tokens), sorted_.scales};
    PassContext pass = context_.pass;
    if (pass.dropout_keys.defined()) rows.push_back(rows_at(pass.dropout_keys, sorted_.tokens));
    rows = mesh_.all_to_all(rows, sent_, received_, Axis::ep);
    if (pass.dropout_keys.defined()) pass.dropout_keys = rows[2];
    arrived_ = rows[0];
    if (bias.defined()) bias_shape_ = bias.sizes().vec();

    Tensor results = arrived_;
    if (arrived_.size(0) > 0) {
      const Tensor chosen = own_choices.eq(at::arange(own_.size(), own_choices.options()));
      routing_ = {own_choices, chosen, rows[1].unsqueeze(1).mul(chosen)};
      local_ = make_experts(experts_, own_, {context_.ops, pass, context_.modules, context_.cache});
      results = local_->forward(arrived_, routing_, bias.defined() ? rows_of(bias, own_) : bias);
    }
    return kernels_.sum_rows(send_back({results}).front(), sorted_.rows);
  }

  Gradients backward(const Tensor& gradient, const Tensor& /*x*/,
                     const Routing& routing) const override {
    const Tensor upstream =
        mesh_.all_to_all({gradient.index_select(0, sorted_.tokens)}, sent_, received_, Axis::ep)
            .front();
    const Tensor of_bias =
        bias_shape_.empty() ? Tensor() : gradient.new_zeros(bias_shape_, at::kFloat);
    Tensors rows{upstream, sorted_.scales.new_empty({0})};
    if (local_) {
      const Gradients own = local_->backward(upstream, arrived_, routing_);
      rows = {own.x, own.routing_weights.gather(1, routing_.choices).flatten()};
      if (of_bias.defined()) rows_of(of_bias, own_).copy_(own.bias);
    }
    rows = send_back(rows);
    return {kernels_.sum_rows(rows[0], sorted_.rows), sorted_.by_token_and_expert(rows[1], routing),
            of_bias};
  }

 private:
  Range experts_of(int rank) const {
    return experts_on(std::ssize(experts_), mesh_.size(Axis::ep), rank);
  }

  /// Sets `sent_` and `received_`, and returns each arriving row's expert, as [rows, 1]. The host
  /// waits for the counts, since they are the messages' sizes.
  Tensor exchange_counts(const Routing& routing) {
    const Tensor counts = mesh_.stack(routing.chosen.sum(0), {Axis::ep}).cpu();
    const auto count = counts.accessor<int64_t, 2>();
    const int ranks = mesh_.size(Axis::ep);
    sent_ = received_ = Shape(ranks);
    std::vector<int64_t> choices;
    for (int rank = 0; rank < ranks; ++rank) {
      const Range theirs = experts_of(rank);
      for (int64_t expert = theirs.begin; expert < theirs.end; ++expert)
        sent_[rank] += count[mesh_.index(Axis::ep)][expert];
      for (int64_t expert = own_.begin; expert < own_.end; ++expert) {
        received_[rank] += count[rank][expert];
        choices.insert(choices.end(), count[rank][expert], expert - own_.begin);
      }
    }
    const Tensor on_host = counts.new_empty({std::ssize(choices), 1});
    std::ranges::copy(choices, on_host.data_ptr<int64_t>());
    return upload(on_host, routing.choices.device());
  }

  Tensors send_back(const Tensors& rows) const {
    return mesh_.all_to_all(rows, /*sent=*/received_, /*received=*/sent_, Axis::ep);
  }

  const std::vector<Mlp>& experts_;
  const ForwardContext& context_;
  const Mesh& mesh_;
  const Kernels& kernels_;
  Range own_;
  bool is_frozen_;
  SortedChoices sorted_;
  Shape sent_;  ///< the rows for each rank
  Shape received_;
  Shape bias_shape_;  ///< empty without a bias
  Tensor arrived_;
  Routing routing_;                 ///< of the rows that arrived, each with one expert
  std::unique_ptr<Experts> local_;  ///< null if no row arrived
};

}  // namespace

std::unique_ptr<Experts> make_parallel_experts(const std::vector<Mlp>& experts,
                                               const ForwardContext& context) {
  return std::make_unique<ParallelExperts>(experts, context);
}

}  // namespace weft
