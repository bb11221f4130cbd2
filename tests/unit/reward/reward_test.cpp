#include <cmath>

#include <gmock/gmock.h>

#include "weft/reward/built_in.h"
#include "weft/reward/reward_summary.h"

namespace weft {
namespace {

std::optional<bool> passes(const std::string& spec, std::string_view completion,
                           std::string_view reference = "") {
  return BuiltInReward::named(spec)->passes(completion, reference);
}

TEST(BuiltInRewards, CompareTheLastNumbersByValue) {
  for (const auto& [completion, reference] :
       std::vector<std::pair<const char*, const char*>>{{"First 3, then $1,250.50.", "#### 1250.5"},
                                                        {"It is -4", "−4.0"},
                                                        {"a loss of -$20", "-20"},
                                                        {"10-4", "4"},
                                                        {"COVID-19", "19"},
                                                        {"1,2,3", "3"},
                                                        {"12,3456", "3456"},
                                                        {"x = .5", "0.50"},
                                                        {"so...5", "5"},
                                                        {"007", "7"},
                                                        {"-0", "0"},
                                                        {"\\boxed{100}", "100."},
                                                        {"<think>1</think>2", "2"}}) {
    EXPECT_EQ(passes("last_number", completion, reference), true) << completion;
  }
  for (const auto& [completion, reference] :
       std::vector<std::pair<const char*, const char*>>{{"18, not 19", "18"},
                                                        {"-5", "5"},
                                                        {"100", "10"},
                                                        {"1.5", "15"},
                                                        {"none", "0"},
                                                        {"<think>2</think>", "2"},
                                                        {"9007199254740993", "9007199254740992"}}) {
    EXPECT_EQ(passes("last_number", completion, reference), false) << completion;
  }
  for (const char* other : {"1/2", "2/3", "1e2", "2e3"})
    EXPECT_EQ(passes("last_number", other, "2"), false) << other;
  EXPECT_EQ(passes("last_number", "It is 1/2.", "#### 1/2"), true);
  EXPECT_EQ(passes("last_number", "3", "three"), std::nullopt);
}

TEST(BuiltInRewards, ReadTheAnswerWithoutItsThinkingAndWhiteSpace) {
  EXPECT_EQ(passes("exact_match", "<think>Rome?</think>\n Paris\n", "Paris "), true);
  EXPECT_EQ(passes("exact_match", "paris", "Paris"), false);
  EXPECT_EQ(passes("valid_json", " {\"a\": [1]}\n"), true);
  EXPECT_EQ(passes("valid_json", "{\"a\": 1} and more"), false);
  EXPECT_EQ(passes("valid_json", ""), false);
  EXPECT_EQ(passes("regex:a{2,3}b", "caab"), true);
  EXPECT_EQ(passes("regex:a{2,3}b", "<think>aab</think>ab"), false);
}

TEST(RewardSummary, CountsPromptsForTheErrorAndSamplesForPassAtK) {
  RewardSummary summary(4);
  using Row = std::vector<std::optional<double>>;
  for (const Row& rewards : {Row{1, 0, 0, 0}, Row{0, 0, 0, 0}, Row{1, 1, 0, 1}})
    summary.add(rewards);
  EXPECT_DOUBLE_EQ(summary.mean(), 1.0 / 3);
  // The prompts' means are 1/4, 0 and 3/4, whose sample variance is 7/48.
  EXPECT_NEAR(summary.standard_error(), std::sqrt(7.0 / 48 / 3), 1e-12);
  const Json rates = summary.pass_rates();
  EXPECT_DOUBLE_EQ(rates["pass@1"], 1.0 / 3);
  EXPECT_DOUBLE_EQ(rates["pass@2"], (0.5 + 0 + 1) / 3);
  EXPECT_DOUBLE_EQ(rates["pass@4"], 2.0 / 3);
}

TEST(RewardSummary, LeavesOutAndCountsMissingRewards) {
  RewardSummary summary(2);
  using Row = std::vector<std::optional<double>>;
  for (const Row& rewards : {Row{1e9 + 1, std::nullopt}, Row(2), Row{1e9 + 3, std::nullopt}})
    summary.add(rewards);
  EXPECT_EQ(summary.mean(), 1e9 + 2);
  EXPECT_EQ(summary.standard_error(), 1);
  EXPECT_EQ(summary.unscored(), 4);
  EXPECT_TRUE(summary.pass_rates().empty());
}

}  // namespace
}  // namespace weft
