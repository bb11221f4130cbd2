#include <ATen/ops/softplus.h>

#include "weft/train/methods/methods.h"
#include "weft/train/methods/preference_method.h"

namespace weft::methods {
namespace {

/// SimPO, as in TRL's CPOTrainer with loss_type="simpo" and cpo_alpha=0. An answer's reward is beta
/// × its mean log-probability, and the chosen one should lead by gamma. There is no reference
/// model.
class Simpo final : public PreferenceMethod {
 public:
  using PreferenceMethod::PreferenceMethod;

  void check_settings() const override {
    require_loss_among("");
    summarize_loss(fmt::format("SimPO, with beta {:g} and gamma {:g}", positive_beta(), gamma()));
  }

  std::unique_ptr<Objective> objective(Decoder& decoder, const Examples& /*examples*/,
                                       const RankShare& share) override {
    const auto loss = [this](const PairScores& pairs) {
      return at::softplus(pairs.mean_margins().mul(-positive_beta()).add(gamma()));
    };
    const PreferenceOptions options{
        .loss = loss, .beta = positive_beta(), .averages_metrics = true};
    return std::make_unique<PreferenceLoss>(decoder, pass_options_for(decoder), options,
                                            share.examples);
  }

 private:
  double gamma() const { return settings().simpo_gamma.value_or(0.5); }
};

}  // namespace

std::unique_ptr<Method> simpo(const Job& job) { return std::make_unique<Simpo>(job); }

}  // namespace weft::methods
