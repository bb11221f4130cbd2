#include "weft/train/method.h"

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/job/computing.h"
#include "weft/job/model_record.h"
#include "weft/kernels/tracing.h"
#include "weft/report/progress.h"
#include "weft/settings/generation_keys.h"
#include "weft/settings/method_keys.h"
#include "weft/train/methods/methods.h"

namespace weft {
namespace {

constexpr double from_scratch_rate = 6e-4;

void check_best_metric(const Settings& settings, std::string_view method) {
  const std::map<std::string_view, std::string_view> methods_with{
      {"perplexity", "sft dpo simpo orpo distill"},
      {"accuracy", "sft dpo simpo orpo distill reward classify"},
      {"rewards/accuracies", "dpo simpo orpo"},
      {"rewards/margins", "dpo simpo orpo kto"}};
  const auto found = methods_with.find(settings.metric_for_best_model.name());
  if (found == methods_with.end() || is_among(method, found->second)) return;
  reject("metric_for_best_model is {}, which the objective {} does not have.\nLeave it out.",
         found->first, method);
}

}  // namespace

PassOptions Method::pass_options_for(const Decoder& decoder) const {
  PassOptions options = pass_options(settings(), decoder.architecture());
  options.loss_chunk = job_.budget.execution.loss_chunk;
  options.recomputed_blocks = job_.budget.execution.recomputed_blocks;
  return options;
}

void Method::require_loss_among(std::string_view names) const {
  const auto& losses = settings().loss_type;
  const auto method = settings().method(job_.has_pairs());
  if (losses == "auto") return;
  for (const auto& loss : losses.items) {
    if (is_among(loss.name(), names)) continue;
    reject("loss_type is {}, and the objective is {}.\nLeave it out{}{}.", loss, method,
           names.empty() ? "" : ", or choose among: ", names);
  }
  if (losses.items.size() > 1 && method != "dpo")
    reject("loss_type is a list, which only DPO takes. Give one name.");
}

double Method::positive_beta() const {
  if (settings().beta == 0)
    reject("beta is 0, and {} would learn nothing from it.\nSet it above 0.",
           settings().method(job_.has_pairs()));
  return settings().beta.value_or(0.1);
}

void Method::summarize_loss(const std::string& description) const {
  const bool has_dropout =
      job_.command == Command::train && job_.model.adapter.dropout > 0 && !uses_lora_dropout();
  summarize("loss", description + (has_dropout ? "; LoRA's dropout is off, as in TRL" : ""));
}

std::unique_ptr<Method> make_method(const Job& job) {
  if (job.train.size() > 0 && job.eval.size() > 0 &&
      job.train.has_pairs() != job.eval.has_pairs()) {
    reject(
        "only one of dataset and eval_dataset has preference pairs.\nEvaluate on rows of the kind "
        "that is trained on.");
  }
  const std::map<std::string_view, std::unique_ptr<Method> (*)(const Job&)> known{
      {"classify", methods::classify}, {"distill", methods::distill}, {"dpo", methods::dpo},
      {"grpo", methods::grpo},         {"kto", methods::kto},         {"orpo", methods::orpo},
      {"reward", methods::reward},     {"sft", methods::sft},         {"simpo", methods::simpo}};
  const auto name = job.settings.method(job.has_pairs());
  if (job.train.size() > 0 || job.eval.size() > 0)
    refuse_keys_of_other_methods(job.settings, name.name(), job.command);
  if (job.command == Command::train) check_best_metric(job.settings, name.name());
  if (!is_among(name.name(), "sft dpo simpo") && is_for_tpus(job.settings, job.command))
    reject(
        "the objective {} does not run on TPUs, which have SFT, DPO and SimPO.\nUse GPUs or CPUs.",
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
  if (settings.objective == "auto" && is_open && had_pairs == job.has_pairs() &&
      is_among(trained_with.name(), "sft dpo simpo orpo"))
    settings.objective = trained_with;
  std::unique_ptr<Method> method = make_method(job);
  if (settings.method(job.has_pairs()) == trained_with) method->recall(*run, settings);
  return method;
}

double resolve_learning_rate(const OptimizerSettings& settings, const ModelInput& model,
                             const Method& method) {
  if (settings.learning_rate) return *settings.learning_rate;
  const LearningRates rates = method.default_learning_rates();
  if (model.has_adapter()) return settings.scale_lr_for_lora ? rates.lora : rates.full;
  return model.source().has_weights() ? rates.full : from_scratch_rate;
}

std::optional<double> perplexity_in(const Score& score) {
  if (!score.cross_entropy.defined()) return std::nullopt;
  return std::exp(number_in(score.cross_entropy));
}

std::optional<double> accuracy_in(const Score& score) {
  if (!score.accuracy.defined()) return std::nullopt;
  return number_in(score.accuracy);
}

ExtraMetrics extra_metrics(const Score& score) {
  ExtraMetrics metrics = ExtraMetrics::object();
  for (const auto& [name, value] : score.extra) metrics[name] = number_in(value);
  return metrics;
}

}  // namespace weft
