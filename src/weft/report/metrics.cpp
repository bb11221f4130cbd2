#include "weft/report/metrics.h"

#include <sstream>

#include "weft/weights/file_names.h"

namespace weft {

Json Evaluation::to_json() const {
  Json all = {{"loss", loss}};
  if (perplexity) all["perplexity"] = *perplexity;
  if (accuracy) all["accuracy"] = *accuracy;
  all[perplexity ? "tokens" : "examples"] = perplexity ? tokens : examples;
  all.update(extra);
  return all;
}

MetricsFile::MetricsFile(const Path& folder, const std::string& earlier, Follower follower)
    : path_(folder / metrics_file), follower_(std::move(follower)) {
  write_file(path_, earlier);
  stream_.open(path_, std::ios::app);
  if (!stream_) cannot_write(path_);
  std::istringstream lines(earlier);
  for (std::string line; std::getline(lines, line);) remember(Json::parse(line), line);
}

void MetricsFile::add(const StepMetrics& update, const Json& remarks) {
  const bool counts = !update.was_skipped();
  const auto mean = [&](double sum, double latest) {
    return counts ? (sum + latest) / (losses_.size() + 1) : sum / losses_.size();
  };
  Json line = {{"step", update.step},
               {"epoch", update.epoch},
               {"loss", update.loss},
               {"accuracy", update.accuracy.value_or(0)},
               {"perplexity", update.perplexity.value_or(0)},
               {"grad_norm", update.grad_norm},
               {"learning_rate", update.learning_rate},
               {"tokens", update.tokens},
               {"step_time", update.step_time},
               {"tokens_per_second", update.tokens / update.step_time},
               {"mfu", update.mfu},
               {"peak_memory_bytes", update.peak_memory_bytes},
               {"mean_loss", mean(loss_sum_, update.loss)},
               {"mean_accuracy", mean(accuracy_sum_, update.accuracy.value_or(0))}};
  if (!update.perplexity) line.erase("perplexity");
  if (!update.accuracy) {
    line.erase("accuracy");
    line.erase("mean_accuracy");
  }
  line.update(update.extra);
  line.update(remarks);
  write(line);
}

void MetricsFile::add(int64_t step, const Evaluation& evaluation) {
  Json scores = evaluation.has_loss() ? evaluation.to_json() : Json::object();
  scores.erase("tokens");
  scores.erase("examples");
  scores.update(evaluation.rewards);
  Json line = {{"step", step}};
  for (const auto& [name, value] : scores.items()) line["eval_" + name] = value;
  write(line);
}

void MetricsFile::remember(const Json& line, const std::string& text) {
  text_ += text + '\n';
  end_of_step_[line.at("step")] = text_.size();
  if (line.contains("loss") && !line.contains("skipped")) {
    loss_sum_ += losses_.emplace_back(line["loss"].get<double>());
    accuracy_sum_ += line.value("accuracy", 0.0);
  }
  if (is_evaluation(line)) evaluations_[line["step"]] = line;
}

void MetricsFile::write(const Json& line) {
  const std::string text = line.dump(-1, ' ', false, Json::error_handler_t::replace);
  remember(line, text);
  stream_ << text << '\n' << std::flush;
  if (!stream_) cannot_write(path_);
  if (follower_) follower_(line);
}

std::string MetricsFile::text_until(int64_t step) const {
  const auto later = end_of_step_.upper_bound(step);
  return later == end_of_step_.begin() ? "" : text_.substr(0, std::prev(later)->second);
}

std::string metrics_to_keep(const std::string& copy, const std::string& live, int64_t step,
                            bool keeps_evaluation) {
  std::istringstream lines(keeps_evaluation && live.starts_with(copy) ? live : copy);
  std::string kept;
  for (std::string text; std::getline(lines, text);) {
    const Json line = Json::parse(text, nullptr, /*allow_exceptions=*/false);
    if (!line.is_object() || !line.contains("step") || line["step"] > step) break;
    if (line["step"] == step && is_evaluation(line) && !keeps_evaluation) break;
    kept += text + '\n';
  }
  return kept;
}

}  // namespace weft
