#include <ATen/ops/softplus.h>

#include "weft/base/error.h"
#include "weft/objective/classification.h"
#include "weft/objective/per_token.h"
#include "weft/train/methods/methods.h"

namespace weft::methods {
namespace {

/// Trains a reward model on pairs with the Bradley-Terry loss, as TRL's RewardTrainer does.
class RewardModeling final : public Method {
 public:
  using Method::Method;

  void check_settings() const override {
    require_loss_among("");
    if (job().model.architecture().classes != 1)
      reject(
          "the model is a classifier with several classes, and a reward model has one "
          "output.\nStart from a language model.");
    summarize_loss("a reward model, which should score the chosen answer higher");
  }

  LearningRates default_learning_rates() const override { return {.full = 2e-5, .lora = 2e-4}; }

  BatchOptions batch_options(const Decoder& decoder) const override {
    return pooling_for(decoder.architecture());
  }

  std::unique_ptr<Objective> objective(Decoder& decoder, const Examples& examples,
                                       const RankShare& share) override {
    const auto loss = [this, &examples](const Tensor& outputs, std::span<const int64_t> pairs) {
      const Tensor rewards = outputs.view({std::ssize(pairs), 2});
      const Tensor margins = rewards.select(1, 0).sub(rewards.select(1, 1));
      const Tensor wanted = values_for(pairs, outputs.device(), [&](int64_t pair) {
        const Json fields = examples.fields(pair);
        return fields.is_null() ? 0.0F : fields["margin"].get<float>();
      });
      return Tensors{at::softplus(wanted.sub(margins))
                         .add(rewards.sum(1).square(), settings().center_rewards_coefficient),
                     margins.gt(0).to(at::kFloat), margins, rewards.mean(1)};
    };
    return std::make_unique<ClassifierLoss>(decoder, pass_options_for(decoder), loss,
                                            std::vector{"accuracy", "margin", "mean_reward"},
                                            share.examples);
  }
};

}  // namespace

std::unique_ptr<Method> reward(const Job& job) { return std::make_unique<RewardModeling>(job); }

}  // namespace weft::methods
