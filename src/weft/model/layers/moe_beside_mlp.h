#pragma once

#include "weft/model/layers/moe.h"

namespace weft {

/// Gemma 4's feed-forward layer with experts: an MLP and an MoE side by side, each between norms of
/// its own. Its input is the residual stream, without a norm.
class MoeBesideMlp final : public Moe {
 public:
  MoeBesideMlp(MoeConfig moe, MlpConfig mlp) : Moe(std::move(moe)), mlp_(std::move(mlp)) {}

  const MlpConfig& mlp() const { return mlp_.config(); }

  void declare(WeightBuilder& weights) const override;
  Tensor forward(const LinearInput& input, const ForwardContext& context) const override;
  SublayerCost cost(const CostContext& context) const override;
  double scratch_bytes(const CostContext& context, double tokens) const override {
    return std::max(Moe::scratch_bytes(context, tokens), mlp_.scratch_bytes(context, tokens));
  }
  bool may_wait_for_device() const override { return true; }

 private:
  Mlp mlp_;
};

}  // namespace weft
