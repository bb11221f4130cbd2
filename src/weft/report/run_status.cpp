// The "failed" status is written in advance under a hidden name. Renaming it is safe in a signal
// handler, and works on a full disk.

#include "weft/report/run_status.h"

#include <atomic>
#include <cstdio>
#include <cstdlib>

#include <fmt/format.h>

#include "weft/weights/file_names.h"

namespace weft {
namespace {

std::string status_path;
std::string failed_file;
std::atomic<bool> running = false;

std::string status_json(std::string_view status) {
  return fmt::format("{{\"status\": \"{}\"}}\n", status);
}

void mark_failed() {
  if (running.exchange(false)) std::rename(failed_file.c_str(), status_path.c_str());
}

}  // namespace

RunStatus::RunStatus(const Path& folder) : path_(folder / status_file) {
  status_path = path_;
  failed_file = temporary_beside(path_);
  write_file(failed_file, status_json("failed"));
  write_file(path_, status_json("running"));
  running = true;
  std::at_quick_exit(mark_failed);
}

RunStatus::~RunStatus() { mark_failed(); }

bool RunStatus::has_finished(const Path& folder) {
  const Path path = folder / status_file;
  return std::filesystem::exists(path) && read_file(path).find("\"finished\"") != std::string::npos;
}

void RunStatus::end_as(std::string_view status) {
  write_file(path_, status_json(status));
  running = false;
  std::remove(failed_file.c_str());
}

}  // namespace weft
