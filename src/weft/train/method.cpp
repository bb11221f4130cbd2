#include "weft/train/method.h"

#include "weft/base/error.h"
#include "weft/job/computing.h"
#include "weft/job/model_record.h"
#include "weft/kernels/tracing.h"
#include "weft/train/methods/methods.h"

namespace weft {
namespace {

constexpr double from_scratch_rate = 6e-4;

}  // namespace

PassOptions Method::pass_options_for(const Decoder& decoder) const {
  PassOptions options = pass_options(settings(), decoder.architecture());
  options.loss_chunk = job_.budget.execution.loss_chunk;
  options.recomputed_blocks = job_.budget.execution.recomputed_blocks;
  return options;
}

std::unique_ptr<Method> make_method(const Job& job) {
  if (job.train.size() > 0 && job.eval.size() > 0 &&
      job.train.has_pairs() != job.eval.has_pairs()) {
    reject(
        "only one of dataset and eval_dataset has preference pairs.\nEvaluate on rows of the kind "
        "that is trained on.");
  }
  const std::map<std::string_view, std::unique_ptr<Method> (*)(const Job&)> known{
      {"dpo", methods::dpo}, {"sft", methods::sft}, {"simpo", methods::simpo}};
  const auto name = job.settings.method(job.has_pairs());
  if (job.settings.simpo_gamma && name != "simpo")
    reject("simpo_gamma is set, and the objective is {}.\nLeave it out, or pass --objective simpo.",
           name);
  return known.at(name.name())(job);
}

std::unique_ptr<Method> recall_method(Job& job) {
  Settings& settings = job.settings;
  const auto run = recorded_run(settings.model);
  if (!run) return make_method(job);
  const bool had_pairs = was_trained_on_pairs(settings.model, *run);
  const auto trained_with = settings_from_json(run->settings).method(had_pairs);
  const bool is_open = settings.ref_model.empty() && settings.loss_type == "auto";
  if (settings.objective == "auto" && is_open && had_pairs == job.has_pairs())
    settings.objective = trained_with;
  std::unique_ptr<Method> method = make_method(job);
  if (settings.method(job.has_pairs()) == trained_with) method->recall(*run, settings);
  return method;
}

double resolve_learning_rate(const OptimizerSettings& settings, const ModelInput& model,
                             const Method& method) {
  if (settings.learning_rate) return *settings.learning_rate;
  const LearningRates rates = method.default_learning_rates();
  if (model.has_adapter()) return rates.lora;
  return model.source().has_weights() ? rates.full : from_scratch_rate;
}

ExtraMetrics extra_metrics(const Score& score) {
  ExtraMetrics metrics = ExtraMetrics::object();
  for (const auto& [name, value] : score.extra) metrics[name] = number_in(value);
  return metrics;
}

}  // namespace weft
