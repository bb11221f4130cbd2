#include <ATen/ops/softplus.h>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/job/model_record.h"
#include "weft/report/progress.h"
#include "weft/train/methods/methods.h"
#include "weft/train/methods/pairwise.h"
#include "weft/train/methods/reference_log_probs.h"

namespace weft::methods {
namespace {

PairLoss dpo_loss(decltype(Settings::loss_type) type, double beta, const Tensor& margin) {
  if (type == "ipo") return {margin.sub(0.5 / beta).square(), margin.sub(0.5 / beta).mul(2)};
  if (type == "hinge") {
    const Tensor losses = margin.mul(-beta).add(1).relu();
    return {losses, losses.sign().mul(-beta)};
  }
  return {at::softplus(margin.mul(-beta)), margin.mul(-beta).sigmoid().mul(-beta)};
}

/// Direct preference optimization, as in TRL's DPOTrainer. The reference scores every pair before
/// training starts, so it is never in memory beside the model.
class Dpo final : public PairwiseMethod {
 public:
  using PairwiseMethod::PairwiseMethod;

  void check_settings() const override {
    refuse_sft_settings();
    if (!has_reference()) {
      log::info(
          "There is no reference, so there are no rewards and no DPO loss. For those, pass "
          "--ref_model with the model that this one was trained from.");
      return;
    }
    summarize_loss(fmt::format(
        "DPO, {} with beta {:g}, against {}",
        settings().loss_type == "auto" ? "sigmoid" : settings().loss_type.name(), beta(),
        settings().ref_model.empty() ? "the model as it starts" : settings().ref_model));
  }

  bool needs_starting_weights() const override { return true; }

  void recall(const RunState& run, Settings& settings) override {
    const Settings earlier = recorded_settings(settings.model, run);
    if (settings.ref_model.empty()) {
      settings.ref_model = earlier.ref_model.empty() ? earlier.model : earlier.ref_model;
      if (earlier.ref_model.empty()) recalled_checksum_ = run.model.checksum;
    }
    if (!settings.beta) settings.beta = earlier.beta;
    if (settings.loss_type == "auto") settings.loss_type = earlier.loss_type;
  }

  void check_weights() const override {
    if (!recalled_checksum_ || *recalled_checksum_ == job().reference_checksum) return;
    reject(
        "the reference {} has changed since the model was trained from it.\nPass --ref_model with "
        "a copy of its weights from then.",
        settings().ref_model);
  }

  bool prepare(const Preparation& context) override {
    if (!has_reference()) return true;
    reference_.emplace(job());
    if (!context.checkpoint.empty()) reference_->read(context.checkpoint, context.mesh);
    if (!reference_->plan(context.run)) return true;
    if (job().reference) {
      return reference_->compute(*load_reference_model(job(), context.mesh, context.backend),
                                 context.is_stopped);
    }
    if (context.has_lost_first_weights) {
      reject(
          "the reference has not scored all of these pairs, and the run has replaced the weights "
          "that it began with.\nPass --ref_model with a copy of those.");
    }
    return reference_->compute(context.load_starting_model(), context.is_stopped);
  }

  std::map<Path, std::string> checkpoint_files() const override {
    return reference_.value().files();
  }

  std::unique_ptr<Objective> objective(Decoder& decoder, const Examples& examples,
                                       const RankShare& share) const override {
    const PreferenceOptions options{
        .loss = std::bind_front(dpo_loss, settings().loss_type, beta()),
        .beta = beta(),
        .averages_margin = settings().loss_type == "ipo",
        .reference = reference_ ? reference_->table_of(examples) : Tensor()};
    return std::make_unique<PreferenceLoss>(decoder, pass_options_for(decoder), options,
                                            share.examples);
  }

  Json scores(const Evaluation& evaluation) const override {
    Json all = evaluation.to_json();
    if (has_reference()) return all;
    for (const char* key :
         {"loss", "rewards/chosen", "rewards/rejected", "rewards/accuracies", "rewards/margins"}) {
      all.erase(key);
    }
    return all;
  }

 private:
  /// In training the reference defaults to the model's starting weights.
  bool has_reference() const {
    return job().command == Command::train || !settings().ref_model.empty();
  }

  std::optional<ReferenceLogProbs> reference_;
  std::optional<std::string> recalled_checksum_;
};

}  // namespace

std::unique_ptr<Method> dpo(const Job& job) { return std::make_unique<Dpo>(job); }

}  // namespace weft::methods
