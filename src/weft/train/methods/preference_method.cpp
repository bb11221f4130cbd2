#include "weft/train/methods/preference_method.h"

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/job/model_record.h"

namespace weft::methods {

void PreferenceMethod::recall(const RunState& run, Settings& settings) {
  const Settings earlier = recorded_settings(settings.model, run);
  if (compares_with_reference() && settings.ref_model.empty()) {
    settings.ref_model = earlier.ref_model.empty() ? earlier.model : earlier.ref_model;
    if (earlier.ref_model.empty()) recalled_checksum_ = run.model.checksum;
  }
  const auto keep = [&, defaults = Settings()](auto member) {
    if (settings.*member == defaults.*member) settings.*member = earlier.*member;
  };
  keep(&Settings::beta);
  keep(&Settings::simpo_gamma);
  keep(&Settings::desirable_weight);
  keep(&Settings::undesirable_weight);
  if (settings.loss_type != "auto") return;
  settings.loss_type = earlier.loss_type;
  keep(&Settings::loss_weights);
  keep(&Settings::label_smoothing);
}

void PreferenceMethod::check_weights() const {
  if (!recalled_checksum_ || *recalled_checksum_ == job().reference_checksum) return;
  reject(
      "the reference {} has changed since the model was trained from it.\nPass --ref_model with "
      "a copy of its weights from then.",
      settings().ref_model);
}

Json PreferenceMethod::scores(const Evaluation& evaluation) const {
  Json all = evaluation.to_json();
  if (!compares_with_reference() || has_reference()) return all;
  for (const char* key : {"loss", "kl", "rewards/chosen", "rewards/rejected", "rewards/accuracies",
                          "rewards/margins"})
    all.erase(key);
  return all;
}

void PreferenceMethod::summarize_with_reference(const std::string& description) const {
  if (!has_reference()) {
    log::info(
        "There is no reference, so there is no {} loss. For that, pass "
        "--ref_model with the model that this one was trained from.",
        description.substr(0, description.find(',')));
    return;
  }
  summarize_loss(
      fmt::format("{}, against {}", description,
                  settings().ref_model.empty() ? "the model as it starts" : settings().ref_model));
}

int64_t chosen_targets(const Examples& examples, const RankShare& share, bool with_prompts) {
  int64_t count = 0;
  for (const int64_t row : share.rows) {
    const ExampleView chosen = examples[row].sides().front();
    count += with_prompts ? std::ssize(chosen.ids) - 1 : chosen.targets();
  }
  return count;
}

}  // namespace weft::methods
