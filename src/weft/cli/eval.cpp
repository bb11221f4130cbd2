#include <cmath>

#include "weft/base/log.h"
#include "weft/cli/commands.h"
#include "weft/cli/ranks.h"
#include "weft/job/model_record.h"
#include "weft/job/recall.h"
#include "weft/job/summary.h"
#include "weft/train/evaluate.h"

namespace weft::cli {
namespace {

/// So that rows are truncated as in the run that made the model.
Json recall_max_length(const Settings& settings) {
  const auto run = settings.max_length ? std::nullopt : recorded_run(settings.model);
  const Settings earlier = run ? settings_from_json(run->settings) : Settings();
  if (!earlier.max_length) return {};
  return {{"max_length", *earlier.max_length}, {"truncation", earlier.truncation.value_or(true)}};
}

void prepare_and_evaluate(JobSetup& setup, Settings settings) {
  apply_recalled(setup.from_first("recalled", recall_max_length(settings)), settings);
  ModelInput model = open_model(setup, settings, Command::eval);
  Job job{Command::eval, settings, model.files()};
  add_data(job, model);
  const std::unique_ptr<Method> method = recall_method(job);
  if (job.eval.size() > 0) method->check_settings();
  std::optional<TaskEnvironment> task;
  if (setup.process_group().is_first() && job.generates())
    task.emplace(job, model, setup.backend());
  summarize_mesh(job, model.architecture(), setup);
  check_job(setup, job, model);
  fit_job(setup, job, model, *method);
  add_weights(setup, job, model);
  if (setup.process_group().is_first() && job.eval.size() > 0) method->check_weights();
  setup.hand_out(job);
  if (!setup.process_group().is_first()) {
    follow(setup, job);
    return;
  }
  const Mesh mesh = setup.make_mesh(settings);
  const Evaluation result =
      load_and_evaluate(job, *method, task ? &*task : nullptr, mesh, setup.backend());
  if (result.has_loss() && !std::isfinite(result.loss))
    fail("the loss is {}. Check the model's weights.", result.loss);
  if (job.evaluates_rewards()) log::info("{}", describe_reward(result.rewards));
  Json scores = result.has_loss() ? method->scores(result) : Json::object();
  scores.update(result.rewards);
  print(scores.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n');
}

}  // namespace

void eval(Settings settings) {
  settings.model = checked_newest_weights_in(settings.model);
  if (settings.prepare_only) {
    prepare(Command::eval, std::move(settings));
    return;
  }
  run_job(Command::eval, settings, [&](JobSetup& setup) {
    prepare_and_evaluate(setup, settings);
    return Ending::finished;
  });
}

}  // namespace weft::cli
