#pragma once

#include "weft/model/layers/mlp.h"
#include "weft/model/layers/router.h"

namespace weft {

struct MoeConfig {
  RouterConfig router;
  std::string prefix;  ///< of the experts' names; followed by an expert's number
  MlpConfig expert;
  ExpertStorage storage;
  /// Each of the `storage.stacks` has a bias, as [experts, width], with "_bias" after its name.
  bool has_biases = false;
  /// If `storage.hidden` is set: the linears to that width, and back from it.
  std::string to_latent;
  std::string from_latent;
};

/// A mixture of experts. No token is dropped. Each tp rank has some columns of every expert, so the
/// work is even however the tokens are routed. Each ep rank has some of the experts.
class Moe : public Sublayer {
 public:
  explicit Moe(MoeConfig config);

  const MoeConfig& config() const { return config_; }
  const RouterConfig& router() const { return config_.router; }

  void declare(WeightBuilder& weights) const override;
  Tensor forward(const LinearInput& input, const ForwardContext& context) const override;
  SublayerCost cost(const CostContext& context) const override;
  double scratch_bytes(const CostContext& context, double tokens) const override;
  bool may_wait_for_device() const override { return true; }
  bool supports_shared_prefixes() const override { return true; }
  double active_share() const override {
    return static_cast<double>(router().active) / router().experts;
  }

 protected:
  /// The weighted sum of each token's experts.
  Tensor run_experts(const LinearInput& input, const Routing& routing,
                     const ForwardContext& context) const;

 private:
  std::string bias_name(size_t linear) const { return config_.storage.stacks[linear] + "_bias"; }

  /// The rows that the fullest ep rank is assumed to get, for each token of its own.
  double rows_per_token(const CostContext& context) const;
  /// Of the experts' input and output.
  double width(const CostContext& context) const {
    return config_.storage.hidden > 0 ? config_.storage.hidden : context.model.hidden;
  }

  MoeConfig config_;
  std::vector<Mlp> experts_;
};

}  // namespace weft
