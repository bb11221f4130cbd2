#pragma once

#include <functional>
#include <future>

#include "weft/base/json.h"

namespace weft {

/// What a dashboard is told when a launch starts training.
struct RunFacts {
  std::string name;
  Path folder;
  Json settings;  ///< without the folders of absolute paths
  int64_t step;   ///< the steps done by earlier launches
  int64_t total_steps;
  std::string origin;         ///< the checkpoint that the run was forked from, if any
  std::string earlier_lines;  ///< of metrics.jsonl
  std::vector<std::string> private_folders;  ///< folders to remove from text that is shared
  int64_t last_restart = 0;                  ///< only later evaluations can be the best
};

/// Converts the lines of metrics.jsonl to another file format.
class Tracker {
 public:
  virtual ~Tracker() = default;

  /// `time` is in seconds since 1970. The earlier launches' lines come first.
  virtual void add(const Json& line, double time) = 0;

  /// `status` is as in status.json.
  virtual void flush(const std::string& status) = 0;
};

/// Runs a tracker on its own thread, so that it never slows training. A failure is only a warning.
class TrackerThread {
 public:
  using Maker = std::function<std::unique_ptr<Tracker>()>;

  TrackerThread(std::string name, std::string earlier_lines, Maker make);

  void add(const Json& line) const;

  /// Waits a few seconds for the remaining lines to be written.
  void end(const std::string& status) const;

 private:
  struct Inbox;

  std::string name_;
  std::shared_ptr<Inbox> inbox_;
  std::future<void> done_;
};

double seconds_since_1970();

/// "train/loss" for loss, and "eval/loss" for eval_loss, as transformers names them.
std::string dashboard_name(const std::string& metric);

}  // namespace weft
