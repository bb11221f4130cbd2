#include <ATen/ops/softplus.h>

#include "weft/train/methods/methods.h"
#include "weft/train/methods/preference_method.h"

namespace weft::methods {
namespace {

/// ORPO, as in TRL's ORPOTrainer: the cross-entropy of the whole chosen side, prompt included, plus
/// beta × a loss on the odds ratio of the two answers. There is no reference model.
class Orpo final : public PreferenceMethod {
 public:
  using PreferenceMethod::PreferenceMethod;

  void check_settings() const override {
    require_loss_among("");
    summarize_loss(fmt::format("ORPO, with beta {:g}", beta()));
  }

  BatchOptions batch_options(const Decoder& /*decoder*/) const override {
    return {[](const ExampleView& segment, size_t side) {
      const std::span labels = side == 0 ? segment.ids : segment.labels;
      return std::vector(labels.begin(), labels.end());
    }};
  }

  std::unique_ptr<Objective> objective(Decoder& decoder, const Examples& examples,
                                       const RankShare& share) override {
    const auto loss = [this](const PairScores& pairs) {
      // An answer whose probability rounds to 1 would have infinite odds.
      const Tensor means = pairs.log_ratios.div(pairs.counts).clamp_max(-1e-12);
      const Tensor log_odds = means.sub(means.expm1().neg().log());
      return at::softplus(PairScores::chosen_less_rejected(log_odds).neg()).mul(beta());
    };
    const PreferenceOptions options{
        .loss = loss,
        .beta = beta(),
        .averages_metrics = true,
        .nll_scale = 1.0 / chosen_targets(examples, share, /*with_prompts=*/true),
        .answer_start = [&examples](int64_t example) {
          const std::vector<ExampleView> sides = examples[example].sides();
          return static_cast<float>(std::min(sides[0].first_target(), sides[1].first_target()));
        }};
    return std::make_unique<PreferenceLoss>(decoder, pass_options_for(decoder), options,
                                            share.examples);
  }

 private:
  double beta() const { return settings().beta.value_or(0.1); }
};

}  // namespace

std::unique_ptr<Method> orpo(const Job& job) { return std::make_unique<Orpo>(job); }

}  // namespace weft::methods
