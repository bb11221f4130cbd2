#pragma once

#include <optional>
#include <string>

#include "weft/hub/http.h"

namespace weft {

/// The server is busy or failing, and may say for how many seconds.
class ServerBusy : public http::Failure {
 public:
  explicit ServerBusy(const http::Response& response);

  std::optional<int64_t> seconds;
};

/// Counts the failures of one task, and waits longer after each.
class Retries {
 public:
  /// `task` completes "cannot …".
  explicit Retries(std::string task) : task_(std::move(task)) {}

  /// Warns and waits, or throws if there is no point in another try.
  void wait_after(const http::Failure& failure);

  /// The task moved forward, so earlier failures no longer count.
  void note_progress();

 private:
  std::string task_;
  int failures_ = 0;
  bool reached_ = false;
};

}  // namespace weft
