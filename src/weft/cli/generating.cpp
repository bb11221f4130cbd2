#include "weft/cli/generating.h"

#include "weft/cli/ranks.h"
#include "weft/job/model_record.h"
#include "weft/job/summary.h"
#include "weft/report/progress.h"

namespace weft::cli {

void run_generation(Command command, Settings settings, const Generating& generating) {
  settings.model = checked_newest_weights_in(settings.model);
  run_job(command, settings, [&](JobSetup& setup) {
    ModelInput model = open_model(setup, settings, command);
    check_sampling(settings, model);
    Job job{command, settings, model.files()};
    const GenerationSizes sizes = generating.prepare(job, model);
    if (!settings.answers_one_user(command)) {
      if (command != Command::serve) summarize("sampling", describe_sampling(settings));
      summarize_mesh(job, model.architecture(), setup);
    }
    fit_generation(setup, job, model, sizes);
    add_weights(setup, job, model);
    setup.hand_out(job);
    if (!setup.process_group().is_first()) return follow(setup, job);

    const auto decoder = load_decoder(job, setup.make_mesh(settings), setup.backend());
    generating.run(*decoder, job, model);
    return Ending::finished;
  });
}

decltype(Generating::run) with_completer(
    std::function<void(Completer&, const Job&, const ModelInput&)> run) {
  return [run = std::move(run)](Decoder& decoder, const Job& job, const ModelInput& model) {
    Completer completer(decoder, job.budget.execution.engine, job.settings, model,
                        sampling_key(job.settings.seed));
    run(completer, job, model);
    completer.finish();
  };
}

std::string describe_limit(const Completion& sample, const Job& job) {
  if (sample.finish != Finish::length) return "";
  if (std::ssize(sample.ids) == new_token_limit(job.settings)) return "stopped by --max_new_tokens";
  const int64_t longest = job.budget.execution.engine.longest;
  return longest == job.model.architecture().context_length()
             ? fmt::format("stopped at the model's context length of {}", longest)
             : fmt::format("stopped at the {} tokens that memory has room for", longest);
}

}  // namespace weft::cli
