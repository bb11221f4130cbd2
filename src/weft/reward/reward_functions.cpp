#include "weft/reward/reward_functions.h"

#include "weft/base/format.h"
#include "weft/data/fields.h"
#include "weft/job/frozen_models.h"

namespace weft {
namespace {

std::string with_distinct_name(const std::string& name, const Names& taken) {
  std::string own = name;
  for (int number = 2; std::ranges::count(taken, own) > 0; ++number)
    own = fmt::format("{}_{}", name, number);
  return own;
}

Rewards scores_of(const BuiltInReward& function, std::span<const Completed> batch) {
  Rewards rewards;
  for (const auto& [prompt, completions] : batch) {
    const std::string reference = text_of(prompt.columns.value("reference", Json())).value_or("");
    for (const Completion& completion : completions)
      rewards.emplace_back(function.passes(completion.text, reference));
  }
  return rewards;
}

}  // namespace

RewardFunctions::RewardFunctions(const Job& job, const ModelText& text, const Backend& backend)
    : weights_(job.settings.reward_weights), has_tokenizer_(text.has_tokenizer()) {
  weights_.resize(job.settings.reward_funcs.size(), 1);
  Names in_python;
  for (const std::string& spec : job.settings.reward_funcs) {
    Entry& entry = entries_.emplace_back(BuiltInReward::named(spec));
    std::string name;
    if (entry.built_in) {
      name = entry.built_in->name;
    } else if (names_reward_model(spec)) {
      entry.model = std::make_unique<RewardModel>(spec, job, backend, text);
      name = (std::filesystem::absolute(spec) / "x").lexically_normal().parent_path().filename();
    } else if (spec.find_first_of(".:") == std::string::npos || spec.ends_with(".py")) {
      reject(
          "reward_funcs has {}; expected {}, FILE.py:function, package.module.function or a reward "
          "model.",
          excerpt(spec), built_in_rewards);
    } else {
      in_python.push_back(spec);
      name = spec.substr(spec.find_last_of(".:") + 1);
    }
    if ((entry.built_in || entry.model) && !has_tokenizer_)
      reject("the reward {} needs a tokenizer, and the model has none. Pass --tokenizer.", name);
    names_.push_back(with_distinct_name(name, names_));
  }
  has_python_ = !in_python.empty();
  if (has_python_) load_user_code({{"load_rewards", in_python}});
}

std::optional<std::string> RewardFunctions::needs_reference() const {
  const auto found = std::ranges::find_if(
      entries_, [](const Entry& each) { return each.built_in && each.built_in->needs_reference; });
  return found != entries_.end() ? std::optional(found->built_in->name) : std::nullopt;
}

/// Each sample's values for the keywords that TRL passes.
Json RewardFunctions::python_arguments(std::span<const Completed> batch) const {
  Json samples = Json::array();
  for (const auto& [prompt, completions] : batch) {
    for (const Completion& completion : completions) {
      Json& sample = samples.emplace_back(prompt.columns);
      sample.erase("prompt");
      sample["prompts"] = prompt.input;
      sample["completions"] = prompt.is_chat   ? completion.turns()
                              : has_tokenizer_ ? Json(completion.text)
                                               : Json();
      sample["completion_ids"] = completion.ids;
    }
  }
  return samples;
}

std::optional<std::vector<Rewards>> RewardFunctions::score(std::span<const Completed> batch) const {
  std::optional<Json> reply;
  if (has_python_) reply = ask_user_code({{"score", python_arguments(batch)}});
  if (has_python_ && !reply) return std::nullopt;
  std::vector<Rewards> all;
  size_t in_python = 0;
  for (const auto& [built_in, model] : entries_) {
    Rewards column = built_in ? scores_of(*built_in, batch)
                     : model  ? model->score(batch)
                              : Rewards();
    if (!built_in && !model) {
      for (const Json& value : reply->at("rewards").at(in_python++))
        column.push_back(value.is_null() ? std::nullopt : std::optional(value.get<double>()));
    }
    all.resize(column.size());
    for (size_t sample = 0; sample < column.size(); ++sample) all[sample].push_back(column[sample]);
  }
  return all;
}

std::optional<double> RewardFunctions::total(const Rewards& rewards) const {
  std::optional<double> sum;
  for (size_t index = 0; index < rewards.size(); ++index) {
    if (rewards[index]) sum = sum.value_or(0) + weights_[index] * *rewards[index];
  }
  return sum;
}

}  // namespace weft
