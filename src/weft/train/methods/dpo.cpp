#include <ATen/ops/softplus.h>

#include "weft/base/error.h"
#include "weft/train/methods/methods.h"
#include "weft/train/methods/preference_method.h"
#include "weft/train/methods/reference_log_probs.h"

namespace weft::methods {
namespace {

Tensor minus_log_sigmoid(const Tensor& values) { return at::softplus(values.neg()); }

/// `flips` is `label_smoothing`.
Tensor dpo_loss(std::string_view type, double beta, double flips, const PairScores& pairs) {
  if (type == "ipo") return pairs.mean_margins().sub(0.5 / beta).square();
  if (type == "sigmoid_norm") return minus_log_sigmoid(pairs.mean_margins().mul(beta));
  const Tensor margins = pairs.margins().mul(beta);
  if (type == "auto" || type == "sigmoid") return minus_log_sigmoid(margins);
  if (type == "hinge") return margins.neg().add(1).relu();
  if (type == "cdpo")
    return minus_log_sigmoid(margins).mul(1 - flips).add(at::softplus(margins), flips);
  if (type == "robust")
    return minus_log_sigmoid(margins)
        .mul(1 - flips)
        .sub(at::softplus(margins), flips)
        .div(1 - 2 * flips);
  const Tensor chosen = pairs.log_ratios.select(1, 0).mul(beta);
  const Tensor rejected = pairs.log_ratios.select(1, 1).mul(beta);
  if (type == "apo_zero") return chosen.neg().sigmoid().add(rejected.sigmoid());
  if (type == "apo_down") return chosen.sigmoid().add(margins.neg().sigmoid());
  if (type == "bco_pair") return minus_log_sigmoid(chosen).add(at::softplus(rejected));
  if (type == "nca_pair")
    return minus_log_sigmoid(chosen).add(at::softplus(chosen).add(at::softplus(rejected)), 0.5);
  if (type == "sppo_hard")
    return chosen.sub(0.5).square().add(rejected.add(0.5).square()).div(beta * beta);
  return margins.mul(0);  // sft is a mean over tokens, which `nll_scale` adds.
}

/// Direct preference optimization, as in TRL's DPOTrainer. The reference scores every pair before
/// training starts, so it is never in memory beside the model.
class Dpo final : public PreferenceMethod {
 public:
  using PreferenceMethod::PreferenceMethod;

  void check_settings() const override {
    if (settings().loss_type == "nll") {
      reject(
          "loss_type is nll, and the data are preference pairs.\nPass --objective sft to learn "
          "their "
          "chosen answers.");
    }
    require_loss_among(
        "sigmoid hinge ipo robust cdpo sigmoid_norm apo_zero apo_down nca_pair bco_pair sppo_hard "
        "sft");
    if (settings().label_smoothing > 0 && !settings().loss_type.contains("robust") &&
        !settings().loss_type.contains("cdpo"))
      reject(
          "label_smoothing is set, and only the robust and cdpo losses use it.\nPass --loss_type "
          "robust or cdpo, or set it to 0.");
    summarize_with_reference(
        fmt::format("DPO, {} with beta {:g}",
                    settings().loss_type == "auto" ? "sigmoid" : format_as(settings().loss_type),
                    positive_beta()));
  }

  bool needs_starting_weights() const override { return true; }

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

  std::map<Path, std::string> checkpoint_files(const Progress& /*progress*/) const override {
    return reference_.value().files();
  }

  std::unique_ptr<Objective> objective(Decoder& decoder, const Examples& examples,
                                       const RankShare& share) override {
    const auto loss = [this](const PairScores& pairs) {
      Tensor sum;
      for (size_t index = 0; const auto& type : settings().loss_type.items) {
        const Tensor term =
            dpo_loss(type.name(), positive_beta(), settings().label_smoothing, pairs)
                .mul(weight(index++));
        sum = sum.defined() ? sum.add(term) : term;
      }
      return sum;
    };
    PreferenceOptions options{.loss = loss,
                              .beta = positive_beta(),
                              .reference = reference_ ? reference_->table_of(examples) : Tensor()};
    for (size_t index = 0; index < settings().loss_type.items.size(); ++index) {
      if (settings().loss_type.items[index] == "sft")
        options.nll_scale +=
            weight(index) / chosen_targets(examples, share, /*with_prompts=*/false);
    }
    return std::make_unique<PreferenceLoss>(decoder, pass_options_for(decoder), options,
                                            share.examples);
  }

 private:
  bool compares_with_reference() const override { return true; }
  double weight(size_t loss) const {
    return settings().loss_weights.empty() ? 1 : settings().loss_weights[loss];
  }

  std::optional<ReferenceLogProbs> reference_;
};

}  // namespace

std::unique_ptr<Method> dpo(const Job& job) { return std::make_unique<Dpo>(job); }

}  // namespace weft::methods
