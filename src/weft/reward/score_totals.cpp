#include "weft/reward/score_totals.h"

#include <cmath>

#include "weft/base/format.h"
#include "weft/base/log.h"

namespace weft {

void CompletionTotals::add(const Completion& sample) {
  ++samples_;
  tokens_ += sample.sampled_tokens();
  clipped_ += sample.finish == Finish::length ? 1 : 0;
  entropy_ += sample.entropy;
  has_tools_ |= !sample.messages.is_null();
  calls_ += sample.tool_calls;
  failures_ += sample.tool_failures;
}

Json CompletionTotals::metrics() const {
  Json all = {{"completions/mean_length", tokens_ / samples_},
              {"completions/clipped_ratio", clipped_ / samples_}};
  if (has_tools_) {
    all["tools/call_frequency"] = calls_ / samples_;
    all["tools/failure_frequency"] = failures_ / std::max(calls_, 1.0);
  }
  return all;
}

ScoreTotals::ScoreTotals(const RewardFunctions& functions, int64_t samples)
    : functions_(functions),
      total_(samples),
      passes_all_(samples),
      each_(functions.names().size(), total_) {}

void ScoreTotals::add(const Completed& completed, std::span<const Rewards> rewards) {
  constexpr size_t samples_shown = 4;
  const auto add_to = [&](RewardSummary& summary, const auto& value_of) {
    Rewards values;
    std::ranges::transform(rewards, std::back_inserter(values), value_of);
    summary.add(values);
  };
  add_to(total_, [&](const Rewards& own) { return functions_.total(own); });
  add_to(passes_all_, [](const Rewards& own) {
    return std::ranges::min(
        own, {}, [](const std::optional<double>& each) { return each.value_or(INFINITY); });
  });
  for (size_t index = 0; index < each_.size(); ++index)
    add_to(each_[index], [&](const Rewards& own) { return own[index]; });
  for (const Completion& sample : completed.samples) completions_.add(sample);
  if (shown_.size() == samples_shown) return;
  const std::optional<double> reward = functions_.total(rewards.front());
  shown_.emplace_back(readable_sample(completed.prompt, completed.samples.front()))["reward"] =
      reward ? Json(*reward) : Json();
}

TaskScores ScoreTotals::finish() && {
  Json metrics = {{"reward", total_.mean()}, {"reward_stderr", total_.standard_error()}};
  const auto has_rates = [](const RewardSummary& summary) { return !summary.pass_rates().empty(); };
  if (std::ranges::all_of(each_, has_rates)) metrics.update(passes_all_.pass_rates());
  for (size_t index = 0; index < each_.size(); ++index) {
    const RewardSummary& own = each_[index];
    Json fields = {{"mean", own.mean()}, {"stderr", own.standard_error()}};
    fields.update(own.pass_rates());
    if (own.unscored() > 0) {
      fields["unscored"] = own.unscored();
      log::warn("{} gave no reward for {} of {}, which its mean leaves out.",
                functions_.names()[index], format_count(own.unscored()),
                counted(completions_.samples(), "sample"));
    }
    for (const auto& [name, value] : fields.items())
      metrics[fmt::format("rewards/{}/{}", functions_.names()[index], name)] = value;
  }
  metrics.update(completions_.metrics());
  return {std::move(metrics), std::move(shown_)};
}

Json readable_sample(const Prompt& prompt, const Completion& sample) {
  const bool has_only_ids = sample.text.empty() && prompt.input.is_array() && !prompt.is_chat;
  const bool has_messages = prompt.is_chat && prompt.input.is_array();
  return {{"prompt", has_messages ? prompt.input.back().value("content", Json()) : prompt.input},
          {"completion", has_only_ids ? Json(sample.ids) : Json(sample.text)},
          {"reference", prompt.columns.value("reference", Json())}};
}

std::string describe_reward(const Json& metrics) {
  if (!metrics.contains("reward")) return "";
  std::string text = fmt::format("reward {:.3f}", metrics["reward"].get<double>());
  if (const double error = metrics["reward_stderr"]; std::isfinite(error))
    text += fmt::format(" ± {:.3f}", error);
  std::string last_rate;
  for (const auto& [name, value] : metrics.items()) {
    if (name.starts_with("pass@"))
      last_rate = fmt::format("  {} {:.3f}", name, value.get<double>());
  }
  text += last_rate;
  if (const double clipped = metrics["completions/clipped_ratio"]; clipped > 0)
    text += fmt::format("  {:.3g}% of the answers cut at the token limit", 100 * clipped);
  return text;
}

}  // namespace weft
