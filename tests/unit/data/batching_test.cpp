#include "weft/data/batching.h"

#include <numeric>
#include <random>

#include "made_examples.h"
#include "weft/data/selection.h"

namespace weft {
namespace {

using testing::ElementsAre;

std::vector<int64_t> values(const Tensor& tensor) {
  return {tensor.data_ptr<int64_t>(), tensor.data_ptr<int64_t>() + tensor.numel()};
}

TEST(Batch, RestartsPositionsAndPredictsNothingAcrossExamples) {
  const std::vector<int32_t> first{1, 5, 6, 2};
  const std::vector<int32_t> second{1, 7, 2, 9, 2};
  const std::vector<ExampleView> examples{{first, first}, {second, second}};
  const Batch batch = make_batch(examples, {});
  EXPECT_THAT(values(batch.places.positions), ElementsAre(0, 1, 2, 3, 0, 1, 2, 3, 4));
  EXPECT_THAT(values(batch.places.segments), ElementsAre(0, 0, 0, 0, 1, 1, 1, 1, 1));
  EXPECT_THAT(values(batch.predictors), ElementsAre(0, 1, 2, 4, 5, 6, 7));
  EXPECT_THAT(values(batch.targets), ElementsAre(5, 6, 2, 7, 2, 9, 2));
}

TEST(Batch, InAFrameDealsEachRowOverItsStripesAndMasksTheFiller) {
  const std::vector<int32_t> first{1, 5, 6};
  const std::vector<int32_t> second{7, 8};
  const Batch batch = make_padded_batch({{{first, first}, {second, second}}, {}},
                                        {.shards = 2, .tokens = 3, .segments = 4, .longest = 3});
  constexpr int64_t none = no_target;
  EXPECT_THAT(values(batch.tokens), ElementsAre(1, 6, 8, 5, 7, 0, 0, 0, 0, 0, 0, 0));
  EXPECT_THAT(values(batch.places.segments), ElementsAre(0, 0, 1, 0, 1, 3, 3, 3, 3, 3, 3, 3));
  EXPECT_THAT(values(batch.targets.narrow(0, 0, 6)), ElementsAre(5, none, none, 6, 8, none));
  EXPECT_THAT(values(batch.targets.narrow(0, 6, 6)), testing::Each(none));
}

TEST(Batch, StripesShareTheTargetsAndTheCausalWorkEvenly) {
  std::vector<int32_t> ids(1001);
  std::iota(ids.begin(), ids.end(), 0);
  const ExampleView example{ids, ids};
  int64_t targets = 0;
  for (int index = 0; index < 3; ++index) {
    const Batch batch = make_batch({&example, 1}, {index, 3});
    EXPECT_TRUE(batch.tokens[0].index_select(0, batch.predictors).add(1).equal(batch.targets));
    targets += batch.targets.numel();
    for (const TokenPositions& keys : batch.shards) {
      const auto pairs = batch.places.positions.t().ge(keys.positions).sum().item<double>();
      EXPECT_NEAR(pairs / (1001.0 * 1002 / 2 / 9), 1, 0.01);
    }
  }
  EXPECT_EQ(targets, 1000);
}

TEST(RowOrder, GivesAnyUpdateWithoutTheEarlierOnes) {
  RowOrder unbroken(7, 2, 5);
  Position position;
  for (int update = 0; update < 12; ++update) {
    EXPECT_EQ(unbroken.steps_before(position), update);
    Position saved = position;
    EXPECT_EQ(RowOrder(7, 2, 5).take(saved), unbroken.take(position));
  }
}

TEST(ShareOut, GivesEveryRowToOneRankAndBalancesTokens) {
  std::mt19937 random(0);
  const auto draw = [&](int low, int high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  for (int trial = 0; trial < 200; ++trial) {
    const int longest = draw(2, 3000);
    Indices lengths(draw(1, 30));
    std::ranges::generate(lengths, [&] { return draw(2, longest); });
    const Examples apart = examples_of_lengths(lengths);
    const Examples examples = trial % 3 == 0 ? pack(apart, longest) : apart;
    Rows rows(examples.rows());
    std::iota(rows.begin(), rows.end(), 0);
    const int ranks = draw(1, 5);
    const auto most_rows = trial % 2 == 0 ? std::optional<int64_t>(draw(1, 4)) : std::nullopt;
    const MicroBatchLimit limit{draw(100, 4000), most_rows};

    Rows seen;
    std::vector<int64_t> loads;
    const MeshShape mesh({1, ranks, 1, 1});
    const size_t count = distribute_rows(examples, rows, {mesh}, limit).micro_batches.size();
    for (int rank = 0; rank < ranks; ++rank) {
      const RankShare share = distribute_rows(examples, rows, {mesh, rank}, limit);
      ASSERT_EQ(share.micro_batches.size(), count);
      ASSERT_EQ(share.targets, examples.tokens() - examples.size());
      for (const Rows& batch : share.micro_batches) {
        ASSERT_LE(std::ssize(batch), most_rows.value_or(30));
        seen.insert(seen.end(), batch.begin(), batch.end());
        loads.push_back(make_batch(views_of(examples, batch), {}).tokens.numel());
        ASSERT_TRUE(batch.size() == 1 || loads.back() <= limit.tokens);
      }
    }
    std::ranges::sort(seen);
    ASSERT_EQ(seen, rows);
    ASSERT_LE(std::ranges::max(loads) - std::ranges::min(loads), longest);
  }
}

}  // namespace
}  // namespace weft
