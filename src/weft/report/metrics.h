#pragma once

#include <cmath>
#include <cstdint>
#include <fstream>
#include <functional>
#include <optional>

#include "weft/base/json.h"

namespace weft {

/// Metrics specific to the training objective, by name.
using ExtraMetrics = Json;

struct StepMetrics {
  int64_t step;
  double epoch;
  double loss;
  std::optional<double> perplexity;  ///< of the cross-entropy alone
  std::optional<double> accuracy;
  double grad_norm;
  double learning_rate;
  int64_t tokens;
  double step_time;
  double mfu;
  int64_t peak_memory_bytes;
  ExtraMetrics extra = Json::object();

  bool was_skipped() const { return !std::isfinite(loss) || !std::isfinite(grad_norm); }
};

/// Prompts without answers have rewards and no loss.
struct Evaluation {
  bool has_loss() const { return examples > 0; }

  double loss = NAN;
  std::optional<double> perplexity;  ///< of the cross-entropy alone
  std::optional<double> accuracy;
  int64_t tokens = 0;  ///< the targets that were scored
  int64_t examples = 0;
  ExtraMetrics extra = Json::object();
  Json rewards = Json::object();  ///< the metrics of `reward_funcs`
  Json samples = Json::array();   ///< a few generated answers

  /// What `weft eval` prints.
  Json to_json() const;
};

inline bool is_evaluation(const Json& line) {
  return line.contains("eval_loss") || line.contains("eval_reward");
}

/// Writes metrics.jsonl. Each line is flushed at once, so that other programs can tail the file.
class MetricsFile {
 public:
  using Follower = std::function<void(const Json& line)>;

  /// Replaces the file with one that starts with the `earlier` lines. `follower` gets each new
  /// line.
  MetricsFile(const Path& folder, const std::string& earlier, Follower follower = {});

  /// `remarks` are extra fields for the line.
  void add(const StepMetrics& update, const Json& remarks);
  void add(int64_t step, const Evaluation& evaluation);

  /// The file's text up to and including the last line of `step`.
  std::string text_until(int64_t step) const;

  /// The losses of the steps that were not skipped.
  const std::vector<double>& losses() const { return losses_; }

  /// The evaluation lines, by step.
  const std::map<int64_t, Json>& evaluations() const { return evaluations_; }

 private:
  void remember(const Json& line, const std::string& text);
  void write(const Json& line);

  Path path_;
  Follower follower_;
  std::ofstream stream_;
  std::string text_;
  std::map<int64_t, size_t> end_of_step_;
  std::vector<double> losses_;
  double loss_sum_ = 0;
  double accuracy_sum_ = 0;
  std::map<int64_t, Json> evaluations_;
};

/// The metrics that a run keeps when it resumes after `step`: the checkpoint's `copy` up to that
/// step's training line and, with `keeps_evaluation`, that step's evaluation from the `live` file.
std::string metrics_to_keep(const std::string& copy, const std::string& live, int64_t step,
                            bool keeps_evaluation);

}  // namespace weft
