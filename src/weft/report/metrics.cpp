#include "weft/report/metrics.h"

#include <sstream>

#include "weft/weights/file_names.h"

namespace weft {

Json Evaluation::to_json() const {
  Json all = {
      {"loss", loss}, {"perplexity", perplexity}, {"accuracy", accuracy}, {"tokens", tokens}};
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
               {"accuracy", update.accuracy},
               {"perplexity", update.perplexity},
               {"grad_norm", update.grad_norm},
               {"learning_rate", update.learning_rate},
               {"tokens", update.tokens},
               {"step_time", update.step_time},
               {"tokens_per_second", update.tokens / update.step_time},
               {"mfu", update.mfu},
               {"peak_memory_bytes", update.peak_memory_bytes},
               {"mean_loss", mean(loss_sum_, update.loss)},
               {"mean_accuracy", mean(accuracy_sum_, update.accuracy)}};
  line.update(update.extra);
  line.update(remarks);
  write(line);
}

void MetricsFile::add(int64_t step, const Evaluation& evaluation) {
  Json line = {{"step", step},
               {"eval_loss", evaluation.loss},
               {"eval_perplexity", evaluation.perplexity},
               {"eval_accuracy", evaluation.accuracy}};
  for (const auto& [name, value] : evaluation.extra.items()) line["eval_" + name] = value;
  write(line);
}

void MetricsFile::remember(const Json& line, const std::string& text) {
  text_ += text + '\n';
  end_of_step_[line.at("step")] = text_.size();
  if (line.contains("loss") && !line.contains("skipped")) {
    loss_sum_ += losses_.emplace_back(line["loss"].get<double>());
    accuracy_sum_ += line.value("accuracy", 0.0);
  }
  if (line.contains("eval_loss")) evaluations_[line["step"]] = line;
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
    if (line["step"] == step && line.contains("eval_loss") && !keeps_evaluation) break;
    kept += text + '\n';
  }
  return kept;
}

}  // namespace weft
