#include "weft/checkpoint/folder_lock.h"

#include <fcntl.h>
#include <fstream>
#include <sys/file.h>
#include <unistd.h>

#include "weft/base/error.h"
#include "weft/base/host.h"
#include "weft/base/log.h"
#include "weft/base/stopwatch.h"

namespace weft {
namespace {

using namespace std::chrono_literals;

constexpr auto renewal_interval = 2s;
constexpr double lease_seconds = 15;
/// A process that was just killed keeps its locks until its memory has been freed.
constexpr double seconds_to_die = 2;

/// Reopens the file each time, which makes a network file system check the server's copy.
std::optional<std::string> read_lease(const Path& file) {
  std::ifstream stream(file);
  if (!stream && errno == ENOENT) return std::nullopt;
  std::string line;
  std::getline(stream, line);
  return line;
}

[[noreturn]] void in_use(const Path& folder) {
  reject("another run is using output_dir {}. Wait for it, or choose another --output_dir.",
         folder.string());
}

}  // namespace

FolderLock::FolderLock(const Path& folder)
    : folder_(folder),
      file_(folder / ".lock"),
      token_(temporary_beside("run").stem()),
      opened_folder_(std::fopen(folder.c_str(), "re"), std::fclose) {
  wait_for_lease_expiry(lock_locally());
  if (!write_lease(O_CREAT | O_EXCL)) {
    if (errno == EEXIST) in_use(folder);
    const int cause = errno;
    unlink(file_.c_str());
    errno = cause;
    cannot_write(file_);
  }
  renewer_ = std::jthread([this](const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (!never_.wait_for(lock, stop, renewal_interval, [&] { return stop.stop_requested(); })) {
      if (!is_lost()) write_lease(0);
    }
  });
}

FolderLock::~FolderLock() {
  renewer_ = {};
  if (!is_lost()) unlink(file_.c_str());
}

bool FolderLock::lock_locally() {
  if (!opened_folder_) return false;
  for (const Stopwatch waited; flock(fileno(opened_folder_.get()), LOCK_EX | LOCK_NB) != 0;) {
    if (errno != EWOULDBLOCK) return false;
    if (waited.seconds() > seconds_to_die) in_use(folder_);
    std::this_thread::sleep_for(50ms);
  }
  return true;
}

void FolderLock::wait_for_lease_expiry(bool is_locked_locally) const {
  const std::optional<std::string> seen = read_lease(file_);
  if (!seen) return;
  Json lease = Json::parse(*seen, nullptr, /*allow_exceptions=*/false);
  if (!lease.is_object()) lease = Json::object();
  // An empty file comes from a run that was killed while creating it.
  if (!is_locked_locally || (!seen->empty() && lease["machine"] != machine_id())) {
    const double patience = lease["seconds"].is_number() ? lease["seconds"].get<double>() : 0;
    const log::Activity activity("checking that the last run in " + folder_.string() +
                                 " has ended");
    for (const Stopwatch waited; waited.seconds() < (patience > 0 ? patience : lease_seconds);) {
      std::this_thread::sleep_for(100ms);
      const std::optional<std::string> now = read_lease(file_);
      if (!now) return;
      if (now != seen) in_use(folder_);
    }
  }
  unlink(file_.c_str());
}

/// Overwrites the file in place, which works on a full disk. The text never gets shorter.
bool FolderLock::write_lease(int flags) {
  const Json lease = {{"machine", machine_id()},
                      {"token", token_},
                      {"seconds", lease_seconds},
                      {"renewals", renewals_++}};
  const std::string text = lease.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
  const int descriptor = open(file_.c_str(), O_WRONLY | O_CLOEXEC | flags, 0666);
  if (descriptor < 0) return false;
  const bool written = write(descriptor, text.data(), text.size()) == std::ssize(text);
  return close(descriptor) == 0 && written;
}

bool FolderLock::is_lost() const {
  const std::optional<std::string> lease = read_lease(file_);
  return !lease || (!lease->empty() && lease->find(token_) == std::string::npos);
}

void FolderLock::check() const {
  if (!is_lost()) return;
  fail(
      "{} is no longer this run's: another run has taken it over, or its .lock was removed.\n"
      "This run has stopped writing there. If no other run is active, start this one again.",
      folder_.string());
}

}  // namespace weft
