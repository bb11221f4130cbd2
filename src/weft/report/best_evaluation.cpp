#include "weft/report/best_evaluation.h"

#include <cmath>

#include <fmt/format.h>

namespace weft {

BestEvaluation::BestEvaluation(const EvalSettings& settings)
    : field_(fmt::format("eval_{}", settings.metric_for_best_model)),
      greater_is_better_(settings.greater_is_better.value_or(field_ != "eval_loss" &&
                                                             field_ != "eval_perplexity")),
      threshold_(settings.early_stopping_threshold) {}

bool BestEvaluation::offer(const Json& line) {
  // In the file, a number that is not finite is null.
  const auto is_finite = [&](const std::string& field) {
    return line.value(field, Json()).is_number() && std::isfinite(line[field].get<double>());
  };
  const bool is_broken = line.contains("eval_loss") && !is_finite("eval_loss");
  if (line.at("step") == 0) return false;
  ++without_gain_;
  if (is_broken || !is_finite(field_)) return false;
  const double value = line[field_];
  const double gain = greater_is_better_ ? value - value_ : value_ - value;
  if (step_ == 0 || gain > threshold_) without_gain_ = 0;
  if (step_ > 0 && gain <= 0) return false;
  step_ = line["step"];
  value_ = value;
  return true;
}

std::string BestEvaluation::describe() const { return fmt::format("{} {:.5g}", field_, value_); }

}  // namespace weft
