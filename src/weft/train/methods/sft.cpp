#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/objective/next_token.h"
#include "weft/train/methods/methods.h"

namespace weft::methods {
namespace {

/// Supervised fine-tuning, and pretraining: the mean cross-entropy over all targets.
class Sft final : public Method {
 public:
  using Method::Method;

  void check_settings() const override {
    if (settings().loss_type != "auto" && settings().loss_type != "nll") {
      reject(
          "loss_type is {}, and the data have no pairs.\nLeave it out, or give rows with chosen "
          "and rejected.",
          settings().loss_type);
    }
    if (settings().beta) log::warn("beta has no effect, because the data have no pairs.");
  }

  LearningRates default_learning_rates() const override { return {.full = 2e-5, .lora = 2e-4}; }
  bool uses_lora_dropout() const override { return true; }

  std::unique_ptr<Objective> objective(Decoder& decoder, const Examples& /*examples*/,
                                       const RankShare& share) override {
    return std::make_unique<NextTokenLoss>(decoder, pass_options_for(decoder), share.targets);
  }
};

}  // namespace

std::unique_ptr<Method> sft(const Job& job) { return std::make_unique<Sft>(job); }

}  // namespace weft::methods
