#include "weft/report/metrics.h"

#include <cmath>

#include "weft/base/error.h"

namespace weft {

Json Evaluation::to_json() const {
  return {
      {"loss", loss}, {"perplexity", std::exp(loss)}, {"accuracy", accuracy}, {"tokens", tokens}};
}

MetricsFile::MetricsFile(const Path& folder) : path_(folder / "metrics.jsonl"), stream_(path_) {
  if (!stream_) fail("cannot write {}: {}.", path_.string(), system_error_text());
}

void MetricsFile::add(const UpdateMetrics& update) {
  write({{"step", update.step},
         {"epoch", update.epoch},
         {"loss", update.loss},
         {"accuracy", update.accuracy},
         {"perplexity", std::exp(update.loss)},
         {"grad_norm", update.grad_norm},
         {"learning_rate", update.learning_rate},
         {"tokens", update.tokens},
         {"step_time", update.step_time},
         {"tokens_per_second", update.tokens / update.step_time},
         {"mfu", update.mfu},
         {"peak_memory_bytes", update.peak_memory_bytes}});
}

void MetricsFile::add(int64_t step, const Evaluation& evaluation) {
  write({{"step", step},
         {"eval_loss", evaluation.loss},
         {"eval_perplexity", std::exp(evaluation.loss)},
         {"eval_accuracy", evaluation.accuracy}});
}

void MetricsFile::write(const Json& line) {
  stream_ << line.dump() << '\n' << std::flush;
  if (!stream_) fail("cannot write {}: {}.", path_.string(), system_error_text());
}

}  // namespace weft
