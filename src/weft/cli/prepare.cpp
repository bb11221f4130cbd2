#include "weft/base/log.h"
#include "weft/cli/commands.h"
#include "weft/cli/ranks.h"
#include "weft/job/objective_choice.h"
#include "weft/job/optimizer_choice.h"
#include "weft/job/summary.h"
#include "weft/job/weight_storage.h"
#include "weft/train/hub_resume.h"
#include "weft/train/method.h"
#include "weft/train/resume.h"

namespace weft::cli {

void prepare(Command command, Settings settings) {
  const bool speaks = find_placement({}).process == 0;
  if (!speaks) log::silence();
  if (!settings.output_dir.empty() && command == Command::train) {
    check_output(settings, OutputFolder(settings.output_dir));
  }
  announce(command, settings);
  check_partition_rules(settings);
  ModelInput model(settings, command);
  resolve_load_in_4bit(settings, model);
  summarize_model(model);
  settings.max_length = resolve_max_length(settings, model);
  choose_objective(settings, model, command);
  if (command == Command::train) {
    summarize_frozen(settings, model.architecture());
    warn_of_unused_optimizer_settings(settings);
  }
  Job job{command, settings, model.files()};
  add_data(job, model);
  const std::unique_ptr<Method> method = make_method(job);
  if (command == Command::train || job.eval.size() > 0) method->check_settings();
  settings.learning_rate = resolve_learning_rate(settings, model, *method);
  if (command == Command::train) plan_run(settings, job.train);
  if (speaks) {
    report_sharding(Sharding(settings, model.architecture()), intended_mesh(settings), settings,
                    command);
  }
  model.fetch_weights(command);
  if (const auto reference = open_reference(job.settings, model)) reference->fetch_weights(command);
  for (const std::string& spec : settings.reward_funcs) {
    if (names_reward_model(spec)) open_reward_model(spec).fetch_weights(Command::eval);
  }
  if (command == Command::train && (settings.push_to_hub || resumes_from_hub(settings))) {
    log::warn(
        "{} needs the Hub while the job runs.\nWhere there is no network, leave it out, and use "
        "`weft push` afterwards.",
        settings.push_to_hub ? "push_to_hub" : "resume " + settings.resume);
  }
  log::info(
      "Prepared. Run the same without --prepare_only, and with HF_HUB_OFFLINE=1 where there "
      "is no network.");
}

}  // namespace weft::cli
