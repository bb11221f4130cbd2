#include <fmt/ranges.h>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/base/redaction.h"
#include "weft/job/classes.h"
#include "weft/model/classifier.h"
#include "weft/objective/classification.h"
#include "weft/objective/per_token.h"
#include "weft/train/methods/methods.h"

namespace weft::methods {
namespace {

/// Sequence classification, as in transformers: cross-entropy over the classes, or the squared
/// error of a single output.
class Classify final : public Method {
 public:
  explicit Classify(const Job& job)
      : Method(job),
        classes_(class_names(job.model.config)),
        of_train_(class_targets(job.train, classes_)),
        of_eval_(class_targets(job.eval, classes_)) {}

  void check_settings() const override {
    constexpr size_t most_shown = 10;
    require_loss_among("");
    if (predicts_number() && settings().metric_for_best_model == "accuracy")
      reject(
          "metric_for_best_model is accuracy, and the labels are numbers to predict.\nLeave it "
          "out.");
    const std::span shown = std::span(classes_).first(std::min(most_shown, classes_.size()));
    summarize_loss(predicts_number()
                       ? "the squared error of a predicted number"
                       : fmt::format("cross-entropy over {} classes: {}{}", classes_.size(),
                                     printable(fmt::to_string(fmt::join(shown, ", "))),
                                     shown.size() < classes_.size() ? ", …" : ""));
  }

  LearningRates default_learning_rates() const override { return {.full = 2e-5, .lora = 2e-4}; }
  bool uses_lora_dropout() const override { return true; }

  BatchOptions batch_options(const Decoder& decoder) const override {
    return pooling_for(decoder.architecture());
  }

  std::unique_ptr<Objective> objective(Decoder& decoder, const Examples& examples,
                                       const RankShare& share) override {
    const std::vector<float>& all = &examples == &job().train ? of_train_ : of_eval_;
    const auto loss = [this, &all](const Tensor& outputs, std::span<const int64_t> rows) {
      const Tensor targets =
          values_for(rows, outputs.device(), [&](int64_t row) { return all[row]; });
      if (predicts_number()) return Tensors{outputs.squeeze(1).sub(targets).square()};
      const Tensor ids = targets.to(at::kLong);
      return Tensors{outputs.log_softmax(1).gather(1, ids.unsqueeze(1)).squeeze(1).neg(),
                     outputs.argmax(1).eq(ids).to(at::kFloat)};
    };
    std::vector<const char*> metrics;
    if (!predicts_number()) metrics.push_back("accuracy");
    return std::make_unique<ClassifierLoss>(decoder, pass_options_for(decoder), loss, metrics,
                                            share.examples);
  }

 private:
  bool predicts_number() const { return classes_.size() == 1; }

  Names classes_;
  std::vector<float> of_train_;
  std::vector<float> of_eval_;
};

}  // namespace

std::unique_ptr<Method> classify(const Job& job) { return std::make_unique<Classify>(job); }

}  // namespace weft::methods
