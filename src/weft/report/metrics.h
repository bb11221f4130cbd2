#pragma once

#include <cstdint>
#include <fstream>

#include "weft/base/json.h"

namespace weft {

struct UpdateMetrics {
  int64_t step;
  double epoch;
  double loss;
  double accuracy;
  double grad_norm;
  double learning_rate;
  int64_t tokens;
  double step_time;
  double mfu;
  int64_t peak_memory_bytes;
};

struct Evaluation {
  double loss;
  double accuracy;
  int64_t tokens;  ///< the targets that were scored

  /// What `weft eval` prints.
  Json to_json() const;
};

/// metrics.jsonl. Each line is flushed at once, so that it can be followed.
class MetricsFile {
 public:
  explicit MetricsFile(const Path& folder);

  void add(const UpdateMetrics& update);
  void add(int64_t step, const Evaluation& evaluation);

 private:
  void write(const Json& line);

  Path path_;
  std::ofstream stream_;
};

}  // namespace weft
