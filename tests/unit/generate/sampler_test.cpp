#include "weft/generate/sampler.h"

#include <cmath>

#include <gmock/gmock.h>

namespace weft {
namespace {

/// How often each of the tokens with the probabilities 0.1, 0.6 and 0.3 is picked.
std::vector<double> shares(double temperature, double top_p) {
  constexpr int draws = 20000;
  const std::vector logits{std::log(0.1F), std::log(0.6F), std::log(0.3F)};
  const Sampler sampler{temperature, top_p, RandomKey(0)};
  std::vector<double> found(3);
  for (int position = 0; position < draws; ++position) {
    found[sampler.pick(logits, position)] += 1.0 / draws;
  }
  return found;
}

auto near(const std::vector<double>& expected) {
  return testing::Pointwise(testing::DoubleNear(0.01), expected);
}

TEST(Sampler, DrawsFromTheTemperedAndCutDistribution) {
  EXPECT_THAT(shares(0, 1), near({0, 1, 0}));
  EXPECT_THAT(shares(1, 1), near({0.1, 0.6, 0.3}));
  EXPECT_THAT(shares(0.5, 1), near({1 / 46.0, 36 / 46.0, 9 / 46.0}));
  EXPECT_THAT(shares(1, 0.7), near({0, 2 / 3.0, 1 / 3.0}));
}

}  // namespace
}  // namespace weft
