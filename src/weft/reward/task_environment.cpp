#include "weft/reward/task_environment.h"

#include <fmt/ranges.h>

#include "weft/base/format.h"
#include "weft/base/signals.h"
#include "weft/data/fields.h"
#include "weft/job/prompt_input.h"
#include "weft/report/progress.h"
#include "weft/reward/moments.h"

namespace weft {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Sample, ids, log_probs, tool_mask, is_cut, reward)

namespace {

/// A Python function gets at least this many samples in each call of an evaluation but the last.
constexpr int64_t samples_per_call = 64;

bool has_stop_signal() { return stop_signal() != 0; }

Json follow_task(Decoder& decoder) {
  Json outcome = follow_engine(decoder);
  if (outcome == false) throw UserCodeError("a user's function has failed.");
  return outcome;
}

std::string first_without_reference(const Job& job) {
  for (int64_t index = 0; job.settings.objective == "grpo" && index < job.train.size(); ++index) {
    const Json columns = Prompt::from_fields(index, {}, job.train.fields(index)).columns;
    if (!text_of(columns.value("reference", Json()))) return job.train.origin(index).describe();
  }
  return job.prompts ? job.prompts->first_without_reference : "";
}

}  // namespace

Json Rollouts::to_json() const { return {{"samples", samples}, {"metrics", metrics}}; }

Rollouts Rollouts::from_json(const Json& stored) {
  return {stored.at("samples"), stored.at("metrics")};
}

TaskEnvironment::TaskEnvironment(const Job& job, const ModelInput& model, const Backend& backend)
    : job_(job), model_(model), functions_(job, model.text(), backend) {
  check_sampling(job.settings, model);
  if (const auto name = functions_.needs_reference()) {
    if (const std::string lacking = first_without_reference(job); !lacking.empty()) {
      reject(
          "{}: the row has no answer for {} to compare with, as text or a number.\nName the column "
          "that has it, as in "
          "--columns reference=answer.",
          lacking, *name);
    }
  }
  const bool trains = job.command == Command::train && job.settings.trains_on_samples();
  const std::string sampling =
      describe_sampling(trains ? GenerationSettings(job.settings) : for_evaluation(job.settings));
  if (functions_.names().empty()) {
    summarize("sampling", sampling);
  } else {
    summarize("rewards", fmt::format("{}; {}", fmt::join(functions_.names(), ", "), sampling));
  }
}

Json TaskEnvironment::generate(Decoder& decoder, const GenerationSettings& settings,
                               const RandomKey& key,
                               const std::function<Json(Completer&)>& work) const {
  Completer completer(decoder, job_.budget.execution.engine, settings, model_, key);
  try {
    Json outcome = work(completer);
    completer.finish(outcome);
    return outcome;
  } catch (const UserCodeError&) {
    completer.finish(false);
    throw;
  }
}

std::optional<TaskScores> TaskEnvironment::evaluate(const TaskEnvironment* task, Decoder& decoder) {
  if (task == nullptr)
    return follow_task(decoder).is_null() ? std::nullopt : std::optional(TaskScores());
  const Settings& settings = task->job_.settings;
  std::optional<TaskScores> scores;
  task->generate(decoder, for_evaluation(settings), sampling_key(settings.seed),
                 [&](Completer& completer) {
                   scores = task->score(completer);
                   return scores ? Json(true) : Json();
                 });
  return scores;
}

std::optional<TaskScores> TaskEnvironment::score(Completer& completer) const {
  const int64_t samples = samples_per_prompt(for_evaluation(job_.settings));
  ScoreTotals totals(functions_, samples);
  std::vector<Completed> batch;
  bool is_interrupted = false;
  const auto score_batch = [&] {
    if (batch.empty() || is_interrupted) return;
    const auto rewards = functions_.score(batch);
    is_interrupted = !rewards;
    for (size_t index = 0; rewards && index < batch.size(); ++index)
      totals.add(batch[index], std::span(*rewards).subspan(index * samples, samples));
    batch.clear();
  };
  const auto take = [&](Completed completed) {
    batch.push_back(std::move(completed));
    if (std::ssize(batch) * samples >= samples_per_call) score_batch();
  };
  if (!completer.complete_all(job_.prompts->prompts, take, has_stop_signal)) return std::nullopt;
  score_batch();
  if (is_interrupted) return std::nullopt;
  return std::move(totals).finish();
}

Prompt TaskEnvironment::prompt_of(const Examples& examples, int64_t index) const {
  const std::span ids = prompt_tokens(examples[index]);
  if (examples.entry(index).targets == 0)
    return Prompt::from_fields(index, {ids.begin(), ids.end()}, examples.fields(index));
  const ModelText& text = model_.text();
  Prompt prompt{.row = index,
                .ids = {ids.begin(), ids.end()},
                .is_chat = text.has_tokenizer() && text.has_chat_template()};
  prompt.input = text.has_tokenizer() ? Json(text.tokenizer().decode(ids)) : Json(prompt.ids);
  return prompt;
}

std::optional<Rollouts> TaskEnvironment::roll_out(const TaskEnvironment* task, Decoder& decoder,
                                                  const Examples& examples, const Indices& chosen,
                                                  int64_t step) {
  if (task == nullptr) {
    const Json outcome = follow_task(decoder);
    return outcome.is_null() ? std::nullopt : std::optional(Rollouts::from_json(outcome));
  }
  const Settings& all = task->job_.settings;
  GenerationSettings settings = all;
  settings.num_generations = all.group_size();
  std::optional<Rollouts> rollouts;
  task->generate(
      decoder, settings, RandomKey(all.seed).fold("rollout").fold(step), [&](Completer& completer) {
        std::vector<Completed> batch;
        auto next = chosen.begin();
        const bool is_whole = completer.complete_all(
            std::ssize(chosen), [&] { return task->prompt_of(examples, *next++); },
            [&](Completed completed) { batch.push_back(std::move(completed)); }, has_stop_signal);
        if (!is_whole) return Json();
        const auto rewards =
            all.objective == "grpo" ? task->functions_.score(batch) : std::vector<Rewards>();
        if (!rewards) return Json();
        rollouts = task->collect(batch, *rewards);
        return rollouts->to_json();
      });
  return rollouts;
}

Rollouts TaskEnvironment::collect(std::span<const Completed> batch,
                                  std::span<const Rewards> rewards) const {
  Rollouts all;
  CompletionTotals totals;
  std::vector<std::vector<double>> of_functions(rewards.empty() ? 0 : functions_.names().size());
  for (const auto& [prompt, completions] : batch) {
    for (const Completion& sample : completions) {
      const Rewards own = rewards.empty() ? Rewards() : rewards[all.samples.size()];
      const double reward = functions_.total(own).value_or(NAN);
      all.samples.push_back({sample.ids, sample.log_probs, sample.tool_mask,
                             sample.finish == Finish::length, reward});
      totals.add(sample);
      Json& line = all.lines.emplace_back(readable_sample(prompt, sample));
      line["prompt_ids"] = prompt.ids;
      line.update(sample.fields());
      if (!own.empty()) line["reward"] = reward;
      for (size_t index = 0; index < own.size(); ++index)
        line["rewards"][functions_.names()[index]] =
            of_functions[index].emplace_back(own[index].value_or(NAN));
    }
  }
  for (size_t index = 0; index < of_functions.size(); ++index) {
    const Moments moments(of_functions[index]);
    const std::string name = "rewards/" + functions_.names()[index];
    all.metrics[name + "/mean"] = moments.mean;
    all.metrics[name + "/std"] = moments.deviation;
    if (moments.count < totals.samples())
      all.metrics[name + "/unscored"] = totals.samples() - moments.count;
  }
  all.metrics.update(totals.metrics());
  all.metrics["entropy"] = totals.mean_entropy();
  return all;
}

}  // namespace weft
