// "failed" is written ahead under a hidden name. Renaming it is safe in a signal handler, and
// works on a full disk.

#include "weft/report/run_status.h"

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <unistd.h>

#include <fmt/format.h>

namespace weft {
namespace {

std::string status_file;
std::string failed_file;
std::atomic<bool> running = false;

std::string status_json(std::string_view status) {
  return fmt::format("{{\"status\": \"{}\"}}\n", status);
}

void mark_failed() {
  if (running.exchange(false)) std::rename(failed_file.c_str(), status_file.c_str());
}

void end_by_signal(int signal) {
  if (running) {
    mark_failed();
    constexpr std::string_view message = "\nerror: a signal stopped the run before its end.\n";
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, message.data(), message.size());
  }
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

RunStatus::RunStatus(const Path& folder) : path_(folder / "status.json") {
  status_file = path_;
  failed_file = temporary_beside(path_);
  write_file(failed_file, status_json("failed"));
  write_file(path_, status_json("running"));
  running = true;
  std::at_quick_exit(mark_failed);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) {
    // nohup and background jobs ask for some to be ignored.
    if (std::signal(signal, end_by_signal) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
}

RunStatus::~RunStatus() { mark_failed(); }

void RunStatus::finish() {
  write_file(path_, status_json("finished"));
  running = false;
  std::remove(failed_file.c_str());
}

}  // namespace weft
