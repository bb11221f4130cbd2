#include <ATen/ops/softplus.h>

#include "weft/base/error.h"
#include "weft/job/model_record.h"
#include "weft/train/methods/methods.h"
#include "weft/train/methods/pairwise.h"

namespace weft::methods {
namespace {

/// SimPO, as in TRL's CPOTrainer with loss_type="simpo" and cpo_alpha=0. An answer's reward is beta
/// × its mean log-probability, and the chosen one should lead by gamma. There is no reference
/// model.
class Simpo final : public PairwiseMethod {
 public:
  using PairwiseMethod::PairwiseMethod;

  void check_settings() const override {
    refuse_sft_settings();
    if (!settings().ref_model.empty() || settings().loss_type != "auto") {
      reject("{} is for DPO, and the objective is simpo.\nLeave it out, or pass --objective dpo.",
             settings().ref_model.empty() ? "loss_type" : "ref_model");
    }
    summarize_loss(fmt::format("SimPO, with beta {:g} and gamma {:g}", beta(), gamma()));
  }

  void recall(const RunState& run, Settings& settings) override {
    const Settings earlier = recorded_settings(settings.model, run);
    if (!settings.beta) settings.beta = earlier.beta;
    if (!settings.simpo_gamma) settings.simpo_gamma = earlier.simpo_gamma;
  }

  std::unique_ptr<Objective> objective(Decoder& decoder, const Examples& /*examples*/,
                                       const RankShare& share) const override {
    const auto loss = [beta = beta(), gamma = gamma()](const Tensor& margin) {
      const Tensor shortfall = margin.mul(-beta).add(gamma);
      return PairLoss{at::softplus(shortfall), shortfall.sigmoid().mul(-beta)};
    };
    const PreferenceOptions options{
        .loss = loss, .beta = beta(), .averages_margin = true, .averages_metrics = true};
    return std::make_unique<PreferenceLoss>(decoder, pass_options_for(decoder), options,
                                            share.examples);
  }

 private:
  double gamma() const { return settings().simpo_gamma.value_or(0.5); }
};

}  // namespace

std::unique_ptr<Method> simpo(const Job& job) { return std::make_unique<Simpo>(job); }

}  // namespace weft::methods
