#include "weft/data/selection.h"

#include <numeric>
#include <random>

#include "made_examples.h"

namespace weft {
namespace {

using testing::ElementsAre;

std::vector<Indices> indices_by_row(const Examples& examples) {
  std::vector<Indices> rows(examples.rows());
  for (int64_t row = 0; row < examples.rows(); ++row) {
    for (const int64_t index : examples.in_rows({&row, 1})) {
      rows[row].push_back(examples[index].ids.front());
    }
  }
  return rows;
}

TEST(Pack, PutsAnExampleInTheTightestRowAndNotTheFirst) {
  // 12 leaves 8 and 9 + 9 leave 2. First fit would put the 2 with the 12.
  EXPECT_THAT(indices_by_row(pack(examples_of_lengths({2, 9, 12, 9}), 20)),
              ElementsAre(ElementsAre(0, 1, 3), ElementsAre(2)));
}

TEST(Pack, KeepsEveryExampleOnceAndLeavesNoTwoRowsThatWouldFitInOne) {
  std::mt19937 random(0);
  for (int trial = 0; trial < 50; ++trial) {
    const int64_t limit = std::uniform_int_distribution(2, 100)(random);
    Indices lengths(1 + random() % 200);
    std::ranges::generate(lengths, [&] { return 2 + random() % (limit - 1); });
    Indices seen;
    Indices loads{limit};
    for (const Indices& row : indices_by_row(pack(examples_of_lengths(lengths), limit))) {
      seen.insert(seen.end(), row.begin(), row.end());
      loads.push_back(0);
      for (const int64_t index : row) loads.back() += lengths[index];
    }
    Indices all(lengths.size());
    std::iota(all.begin(), all.end(), 0);
    std::ranges::sort(seen);
    ASSERT_EQ(seen, all);
    std::ranges::sort(loads);
    ASSERT_EQ(loads.back(), limit);
    ASSERT_GT(loads[0] + loads[1], limit);
  }
}

TEST(Mix, SeesEachSourceWholeAndKeepsTheSharesAllAlong) {
  const Indices sizes{4, 30};
  const Indices counts = mixed_counts(sizes, {1, 3});
  EXPECT_THAT(counts, ElementsAre(10, 30));
  const Indices mixed = mix(sizes, counts);
  Indices times(34);
  int64_t from_first = 0;
  for (int64_t place = 0; place < std::ssize(mixed); ++place) {
    ++times[mixed[place]];
    from_first += mixed[place] < 4 ? 1 : 0;
    EXPECT_NEAR(from_first, (place + 1) / 4.0, 1);
  }
  EXPECT_THAT(std::span(times).first(4), ElementsAre(3, 2, 3, 2));
  EXPECT_THAT(std::span(times).subspan(4), testing::Each(1));
  EXPECT_THAT([] { mixed_counts({1000, 1000}, {1, 1e-9}); }, rejects_with("dataset_weights"));
}

TEST(HoldOut, DrawsExactlySoManyFromAllOverTheData) {
  const auto [kept, held] = hold_out(examples_of_lengths(Indices(10000, 2)), 1000);
  EXPECT_EQ(held.size(), 1000);
  Indices all;
  std::ranges::merge(kept, held, std::back_inserter(all));
  EXPECT_EQ(std::ranges::adjacent_find(all), all.end());
  EXPECT_EQ(all.size(), 10000);
  EXPECT_NEAR(held[500], 5000, 500);
}

}  // namespace
}  // namespace weft
