#include <cmath>

#include "weft/base/log.h"
#include "weft/cli/commands.h"
#include "weft/cli/ranks.h"
#include "weft/train/evaluate.h"
#include "weft/train/model_record.h"
#include "weft/train/objectives.h"
#include "weft/train/summary.h"

namespace weft::cli {
namespace {

/// A model that DPO has made is judged as its run judged it, unless the settings say otherwise.
void recall_preference_run(Settings& settings) {
  if (const auto run = recorded_run(settings.model)) {
    const Settings earlier = settings_from_json(run->settings);
    if (settings.ref_model.empty())
      settings.ref_model = earlier.ref_model.empty() ? earlier.model : earlier.ref_model;
    if (!settings.beta) settings.beta = earlier.beta;
    if (settings.loss_type == "auto") settings.loss_type = earlier.loss_type;
  }
  if (!settings.ref_model.empty()) return;
  log::warn(
      "the model is its own reference, so its rewards are 0. Pass --ref_model with the one that it "
      "was trained from.");
}

void prepare_and_evaluate(Crew& crew, Settings settings) {
  const ModelInput model = open_model(crew, settings, Command::eval);
  Job job{Command::eval, settings, model.files()};
  add_data(job, model);
  if (job.has_pairs()) recall_preference_run(job.settings);
  check_objective(job);
  summarize_mesh(job, model.architecture(), crew);
  check_job(crew, job, model);
  fit_job(crew, job, model);
  add_weights(crew, job, model);
  crew.hand_out(job);
  if (!crew.team().is_first()) {
    follow(crew, job);
    return;
  }
  const Mesh mesh = crew.make_mesh(settings);
  const Evaluation result = load_and_evaluate(job, mesh, crew.roster().threads);
  if (!std::isfinite(result.loss)) fail("the loss is {}. Check the model's weights.", result.loss);
  print(result.to_json().dump() + '\n');
}

}  // namespace

void eval(Settings settings) {
  if (settings.prepare_only) {
    prepare(Command::eval, std::move(settings));
    return;
  }
  run_job(Command::eval, settings, [&](Crew& crew) {
    prepare_and_evaluate(crew, settings);
    return Ending::finished;
  });
}

}  // namespace weft::cli
