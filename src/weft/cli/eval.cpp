#include <cmath>

#include "weft/base/log.h"
#include "weft/cli/commands.h"
#include "weft/cli/ranks.h"
#include "weft/job/model_record.h"
#include "weft/job/recall.h"
#include "weft/job/summary.h"
#include "weft/train/evaluate.h"
#include "weft/train/objectives.h"

namespace weft::cli {
namespace {

/// Evaluates a DPO-trained model with its run's reference, beta and loss type, unless the settings
/// give others. Returns the checksum that the reference must have, if it is known.
std::optional<std::string> recall_preference_run(Settings& settings) {
  std::optional<std::string> checksum;
  const auto run = recorded_run(settings.model);
  if (run && was_trained_on_pairs(settings.model, *run)) {
    const Settings earlier = recorded_settings(settings.model, *run);
    if (settings.ref_model.empty()) {
      settings.ref_model = earlier.ref_model.empty() ? earlier.model : earlier.ref_model;
      if (earlier.ref_model.empty()) checksum = run->model.checksum;
    }
    if (!settings.beta) settings.beta = earlier.beta;
    if (settings.loss_type == "auto") settings.loss_type = earlier.loss_type;
  }
  if (settings.ref_model.empty()) {
    log::info(
        "There is no reference, so there are no rewards and no DPO loss. For those, pass "
        "--ref_model with the model that this one was trained from.");
  }
  return checksum;
}

/// Reuses the training run's `max_length` and `truncation`, so that rows are scored as it saw them.
Json recall_max_length(const Settings& settings) {
  const auto run = settings.max_length ? std::nullopt : recorded_run(settings.model);
  const Settings earlier = run ? settings_from_json(run->settings) : Settings();
  if (!earlier.max_length) return {};
  return {{"max_length", *earlier.max_length}, {"truncation", earlier.truncation.value_or(true)}};
}

void prepare_and_evaluate(JobSetup& setup, Settings settings) {
  apply_recalled(setup.from_first("recalled", recall_max_length(settings)), settings);
  const ModelInput model = open_model(setup, settings, Command::eval);
  Job job{Command::eval, settings, model.files()};
  add_data(job, model);
  const auto expected = job.has_pairs() ? recall_preference_run(job.settings) : std::nullopt;
  check_objective(job);
  summarize_mesh(job, model.architecture(), setup);
  check_job(setup, job, model);
  fit_job(setup, job, model);
  add_weights(setup, job, model);
  if (setup.process_group().is_first() && expected && *expected != job.reference_checksum) {
    reject(
        "the reference {} has changed since the model was trained from it.\nPass --ref_model with "
        "a copy of the original weights.",
        job.settings.ref_model);
  }
  setup.hand_out(job);
  if (!setup.process_group().is_first()) {
    follow(setup, job);
    return;
  }
  const Mesh mesh = setup.make_mesh(settings);
  const Evaluation result = load_and_evaluate(job, mesh, setup.hardware().threads);
  Json scores = result.to_json();
  double loss = result.loss;
  if (job.has_pairs() && !job.reference) {
    loss = scores["logps/chosen"].get<double>() + scores["logps/rejected"].get<double>();
    for (const char* key :
         {"loss", "rewards/chosen", "rewards/rejected", "rewards/accuracies", "rewards/margins"}) {
      scores.erase(key);
    }
  }
  if (!std::isfinite(loss)) fail("the loss is {}. Check the model's weights.", loss);
  print(scores.dump() + '\n');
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
