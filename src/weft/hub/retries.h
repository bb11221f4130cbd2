#pragma once

#include <optional>
#include <string>

#include "weft/hub/http.h"

namespace weft {

/// The server is overloaded or failing. `seconds` is the wait that it asked for, if any.
class ServerBusy : public http::Failure {
 public:
  explicit ServerBusy(const http::Response& response);

  std::optional<int64_t> seconds;
};

/// Counts the failures of one task, and waits longer after each.
class Retries {
 public:
  /// `task` completes the message "cannot …", as in "download FILE of REPO".
  explicit Retries(std::string task) : task_(std::move(task)) {}

  /// Warns and waits, or throws if another attempt is pointless.
  void wait_after(const http::Failure& failure);

  /// Resets the failure count, because the task has made progress.
  void note_progress();

 private:
  std::string task_;
  int failures_ = 0;
  bool reached_ = false;
};

}  // namespace weft
