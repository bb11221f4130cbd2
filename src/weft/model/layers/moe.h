#pragma once

#include "weft/model/layers/mlp.h"

namespace weft {

struct MoeConfig {
  int64_t experts = 0;
  int64_t active = 0;            ///< top-k
  bool normalizes_top_k = true;  ///< the chosen experts' weights sum to one
  std::string router;
  std::string prefix;  ///< of the experts' names; followed by an expert's number
  MlpConfig expert;
};

/// A mixture of experts with softmax routing. No token is dropped. Each tp rank has some columns of
/// every expert, so the work is even however the tokens are routed.
class Moe final : public Sublayer {
 public:
  explicit Moe(MoeConfig config);

  const MoeConfig& config() const { return config_; }

  void declare(WeightBuilder& weights) const override;
  Tensor forward(const LinearInput& input, const ForwardContext& context) const override;
  SublayerCost cost(const CostContext& context) const override;
  double scratch_bytes(const CostContext& context, double tokens) const override;
  bool supports_shared_prefixes() const override { return true; }
  double active_share() const override {
    return static_cast<double>(config_.active) / config_.experts;
  }

 private:
  MoeConfig config_;
  std::vector<Mlp> experts_;
};

}  // namespace weft
