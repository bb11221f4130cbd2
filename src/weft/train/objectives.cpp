#include "weft/train/objectives.h"

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/job/computing.h"
#include "weft/kernels/tracing.h"
#include "weft/objective/next_token.h"
#include "weft/objective/preference.h"
#include "weft/report/progress.h"
#include "weft/settings/setting_info.h"

namespace weft {
namespace {

PreferenceOptions preference_options(const Settings& settings) {
  PreferenceOptions options;
  options.beta = settings.beta.value_or(options.beta);
  if (settings.loss_type == "hinge") options.loss = PairLoss::hinge;
  if (settings.loss_type == "ipo") options.loss = PairLoss::ipo;
  return options;
}

void check_next_token_settings(const Settings& settings) {
  const char* key = !is_among(settings.loss_type, "auto nll") ? "loss_type"
                    : !settings.ref_model.empty()             ? "ref_model"
                    : settings.metric_for_best_model.starts_with("rewards/")
                        ? "metric_for_best_model"
                        : nullptr;
  if (key != nullptr) {
    reject(
        "{} is set for DPO, and the data have no pairs.\nLeave it out, or give rows with chosen "
        "and rejected.",
        key);
  }
  if (settings.beta) log::warn("beta has no effect, because the data have no pairs.");
}

}  // namespace

void check_objective(const Job& job) {
  const Settings& settings = job.settings;
  if (job.train.size() > 0 && job.eval.size() > 0 &&
      job.train.has_pairs() != job.eval.has_pairs()) {
    reject(
        "only one of dataset and eval_dataset has preference pairs.\nEvaluate on rows of the kind "
        "that is trained on.");
  }
  if (!job.has_pairs()) {
    check_next_token_settings(settings);
    return;
  }
  if (settings.loss_type == "nll") {
    reject(
        "loss_type is nll, and the data are preference pairs.\nPass --objective sft to learn their "
        "chosen answers.");
  }
  if (settings.label_smoothing_factor > 0 || settings.z_loss > 0) {
    reject("{} is for the next-token loss, and the data are preference pairs.\nSet it to 0.",
           settings.z_loss > 0 ? "z_loss" : "label_smoothing_factor");
  }
  if (job.command == Command::eval && settings.ref_model.empty()) return;
  summarize("loss",
            fmt::format("DPO, {} with beta {:g}, against {}{}",
                        settings.loss_type == "auto" ? "sigmoid" : settings.loss_type,
                        preference_options(settings).beta,
                        settings.ref_model.empty() ? "the model as it starts" : settings.ref_model,
                        job.command == Command::train && job.model.adapter.dropout > 0
                            ? "; LoRA's dropout is off, as in TRL"
                            : ""));
}

std::unique_ptr<Objective> make_objective(Decoder& decoder, const Job& job,
                                          const Examples& examples, const Tensor& reference,
                                          const RankShare& share) {
  PassOptions options = pass_options(job.settings, decoder.architecture());
  options.loss_chunk = job.budget.execution.loss_chunk;
  options.recomputed_blocks = job.budget.execution.recomputed_blocks;
  if (!examples.has_pairs())
    return std::make_unique<NextTokenLoss>(decoder, options, share.targets);
  return std::make_unique<PreferenceLoss>(decoder, options, preference_options(job.settings),
                                          reference, share.examples);
}

ExtraMetrics further_metrics(const Score& score) {
  ExtraMetrics metrics = ExtraMetrics::object();
  for (const auto& [name, value] : score.further) metrics[name] = number_in(value);
  return metrics;
}

}  // namespace weft
