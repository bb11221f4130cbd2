#pragma once

#include <thread>

#include "weft/base/python_client.h"
#include "weft/report/tracker.h"

namespace weft {

/// A run on Weights & Biases. The Python client tails metrics.jsonl, so training never waits for
/// it. Any failure is only a warning.
class WandbRun {
 public:
  /// Starts the client, which immediately checks for the wandb library and an API key.
  WandbRun();

  void begin(const RunFacts& run) const;
  void end(const std::string& status) const;

  /// After `end`: gives the client some time to send what is left.
  void wait(double most_seconds);

 private:
  void listen(const std::stop_token& stop);

  PythonClient client_;
  std::atomic<bool> is_over_ = false;
  std::jthread listener_;
};

}  // namespace weft
