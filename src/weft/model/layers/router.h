#pragma once

#include "weft/model/layers/experts.h"

namespace weft {

struct RouterConfig {
  std::string name;
  int64_t experts = 0;
  int64_t active = 0;            ///< top-k
  bool normalizes_top_k = true;  ///< the chosen experts' weights sum to one
  bool has_bias = false;
  bool takes_lora = true;
  bool has_load_balancing_loss = false;

  /// DeepSeek-V3's router in place of a softmax: sigmoids in float32, with a bias that only sways
  /// the choice. The experts are in groups, and a token chooses among the best few groups.
  bool is_sigmoid = false;
  int64_t groups = 1;
  int64_t active_groups = 1;
  double scale = 1;  ///< multiplies the chosen experts' weights
};

void declare_router(const RouterConfig& config, WeightBuilder& weights);

/// Autograd differentiates the routing weights. All tp ranks get the same result.
Routing route(const RouterConfig& config, const LinearInput& input, const ForwardContext& context);

}  // namespace weft
