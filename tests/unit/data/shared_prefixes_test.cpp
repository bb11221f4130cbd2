#include <numeric>
#include <random>
#include <set>

#include <gmock/gmock.h>

#include "data/made_examples.h"
#include "weft/data/batching.h"

namespace weft {
namespace {

const PrefixSharing sharing = PrefixSharing::for_lengths_up_to(INT64_MAX);

/// Each row continues an earlier one after at least 16 tokens, or starts anew.
std::vector<TokenIds> branching_rows(std::mt19937& random) {
  const auto draw = [&](int64_t low, int64_t high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  std::vector<TokenIds> rows;
  for (int64_t count = draw(1, 30); count > 0; --count) {
    TokenIds ids(16, static_cast<int32_t>(100 + count));
    if (!rows.empty() && draw(0, 4) > 0) ids = rows[draw(0, std::ssize(rows) - 1)];
    ids.resize(draw(16, std::min<int64_t>(std::ssize(ids), 200)));
    for (int64_t more = draw(0, 40); more > 0; --more)
      ids.push_back(static_cast<int32_t>(draw(0, 2)));
    rows.push_back(ids);
  }
  return rows;
}

TEST(SharedPrefixes, ABatchHasOneTokenForEachDistinctPrefixAndCanWriteOutEveryExample) {
  std::mt19937 random(0);
  for (int trial = 0; trial < 100; ++trial) {
    const std::vector<TokenIds> rows = branching_rows(random);
    std::set<TokenIds> prefixes;
    for (const TokenIds& ids : rows) {
      for (auto end = ids.begin(); end != ids.end();) prefixes.emplace(ids.begin(), ++end);
    }
    const Examples examples = examples_of(rows);
    const MeshShape mesh({1, 1, 1, 1 + trial % 4});
    std::vector<TokenIds> written;
    written.reserve(rows.size());
    for (const TokenIds& ids : rows) written.emplace_back(ids.size(), -1);
    int64_t tokens = 0;
    int64_t targets = 0;
    for (int rank = 0; rank < mesh.ranks(); ++rank) {
      const Batch batch =
          make_batch(views_of(examples, all_rows(examples)),
                     {MeshCoordinate{mesh, rank}.index(Axis::sp), mesh.size(Axis::sp)}, sharing);
      tokens += batch.tokens.numel();
      targets += batch.targets.numel();
      EXPECT_TRUE(rows_at(batch.head_targets, batch.head_rows).equal(batch.targets));
      const auto write = [&](const Tensor& indices, const TokenPositions& places) {
        const Tensor ids = rows_at(batch.tokens[0], indices);
        for (int64_t i = 0; i < ids.numel(); ++i) {
          written[places.segments[0][i].item<int64_t>()][places.positions[0][i].item<int64_t>()] =
              ids[i].item<int32_t>();
        }
      };
      if (!batch.example_groups) write({}, batch.places);
      for (size_t i = 0; batch.example_groups && i < batch.example_groups->front().size(); ++i)
        write((*batch.example_groups)[rank][i].tokens, (*batch.example_groups)[rank][i].places);
    }
    ASSERT_EQ(tokens, std::ssize(prefixes));
    ASSERT_EQ(targets, examples.targets());
    ASSERT_EQ(written, rows);
  }
}

TEST(SharedPrefixes, EveryRowIsInOneMicroBatchThatKeepsToTheLimitOnEveryShard) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 100; ++trial) {
    const Examples examples = examples_of(branching_rows(random));
    const MeshShape mesh({1 + trial % 3, 1, 1, 1 + trial % 4});
    const MicroBatchLimit limit{20 + 3 * trial, trial % 5 == 0 ? std::optional(3) : std::nullopt};
    Rows seen;
    for (int rank = 0; rank < mesh.ranks(); ++rank) {
      const MeshCoordinate place{mesh, rank};
      for (const Rows& rows :
           distribute_rows(examples, all_rows(examples), place, limit, sharing).micro_batches) {
        ASSERT_LE(std::ssize(rows), limit.rows.value_or(30));
        ASSERT_TRUE(rows.size() == 1 ||
                    make_batch(views_of(examples, rows),
                               {place.index(Axis::sp), place.shape.size(Axis::sp)}, sharing)
                            .tokens.numel() <= limit.tokens);
        if (place.index(Axis::sp) == 0) seen.insert(seen.end(), rows.begin(), rows.end());
      }
    }
    std::ranges::sort(seen);
    ASSERT_EQ(seen, all_rows(examples));
  }
}

TEST(SharedPrefixes, ShuffledGroupsOfRowsEachGoToOneRank) {
  std::vector<TokenIds> rows;
  for (int32_t row = 0; row < 32; ++row) {
    rows.emplace_back(500, row % 4).resize(510 + row % 7, 100 + row);
  }
  const Examples examples = examples_of(rows);
  const RankShare share =
      distribute_rows(examples, all_rows(examples), {MeshShape({4, 1, 1, 1})}, {2048}, sharing);
  ASSERT_EQ(share.of_all_ranks.size(), 1);
  for (const Rows& own : share.of_all_ranks.front()) {
    EXPECT_EQ(own.size(), 8);
    for (const int64_t row : own) EXPECT_EQ(row % 4, own.front() % 4);
  }
}

TEST(SharedPrefixes, AShortPrefixOrATooLongExampleSharesNothing) {
  const auto shared = [](const PrefixSharing& rule, int64_t common, int64_t length) {
    const TokenIds first(length, 1);
    TokenIds second(common, 1);
    second.resize(length, 2);
    return rule.tokens_shared({first}, {second});
  };
  EXPECT_EQ(shared(sharing, 16, 256), 16);
  EXPECT_EQ(shared(sharing, 15, 20), 0);
  EXPECT_EQ(shared(sharing, 16, 272), 0);
  EXPECT_EQ(shared(PrefixSharing::for_lengths_up_to(99), 50, 100), 0);
  EXPECT_EQ(shared({}, 50, 100), 0);
}

}  // namespace
}  // namespace weft
