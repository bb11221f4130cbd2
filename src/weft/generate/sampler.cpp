#include "weft/generate/sampler.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "weft/base/error.h"

namespace weft {

int32_t Sampler::pick(std::span<const float> logits, int64_t position) const {
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
    fail("the model's output is not finite, so its weights are damaged.");
  }
  const auto largest = std::ranges::max_element(logits);
  if (temperature == 0) return static_cast<int32_t>(largest - logits.begin());

  std::vector<double> weights;
  weights.reserve(logits.size());
  for (const float logit : logits) weights.push_back(std::exp((logit - *largest) / temperature));
  std::vector<int32_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  if (top_p < 1) {
    std::ranges::stable_sort(order, std::greater{}, [&](int32_t token) { return weights[token]; });
  }

  const double wanted = top_p * std::accumulate(weights.begin(), weights.end(), 0.0);
  std::vector<double> cumulative{weights[order.front()]};
  while (cumulative.size() < order.size() && cumulative.back() < wanted) {
    cumulative.push_back(cumulative.back() + weights[order[cumulative.size()]]);
  }
  const double drawn = key.uniform(position) * cumulative.back();
  return order[std::upper_bound(cumulative.begin(), cumulative.end() - 1, drawn) -
               cumulative.begin()];
}

}  // namespace weft
