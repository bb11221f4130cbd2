#pragma once

#include <cmath>
#include <cstdint>
#include <fstream>
#include <functional>

#include "weft/base/json.h"

namespace weft {

/// An objective's own figures, by their names.
using FurtherMetrics = Json;

struct StepMetrics {
  int64_t step;
  double epoch;
  double loss;
  double perplexity;  ///< of the cross-entropy alone
  double accuracy;
  double grad_norm;
  double learning_rate;
  int64_t tokens;
  double step_time;
  double mfu;
  int64_t peak_memory_bytes;
  FurtherMetrics further = Json::object();

  bool was_skipped() const { return !std::isfinite(loss) || !std::isfinite(grad_norm); }
};

struct Evaluation {
  double loss;
  double perplexity;  ///< of the cross-entropy alone
  double accuracy;
  int64_t tokens;  ///< the targets that were scored
  FurtherMetrics further = Json::object();

  /// What `weft eval` prints.
  Json to_json() const;
};

/// metrics.jsonl. Each line is flushed at once, so that it can be followed.
class MetricsFile {
 public:
  using Follower = std::function<void(const Json& line)>;

  /// Replaces the file by one that starts with the `earlier` lines. `follower` gets each new one.
  MetricsFile(const Path& folder, const std::string& earlier, Follower follower = {});

  /// `remarks` are further fields.
  void add(const StepMetrics& update, const Json& remarks);
  void add(int64_t step, const Evaluation& evaluation);

  /// The lines up to the last one of that step.
  std::string text_until(int64_t step) const;

  /// Of the updates that were not skipped.
  const std::vector<double>& losses() const { return losses_; }

  /// The evaluations' lines, by their steps.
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

/// What a run that goes on after `step` keeps of its metrics: the checkpoint's copy up to that
/// step's update, and if asked an evaluation of that step that the `live` file has.
std::string metrics_to_keep(const std::string& copy, const std::string& live, int64_t step,
                            bool keeps_evaluation);

}  // namespace weft
