#include "weft/base/standard_streams.h"

#include <algorithm>
#include <cerrno>
#include <climits>
#include <fcntl.h>
#include <mutex>
#include <poll.h>
#include <string>
#include <unistd.h>
#include <utility>

#include "weft/base/signals.h"

namespace weft {
namespace {

constexpr int reader_patience_milliseconds = 1000;
constexpr size_t most_unwritten_bytes = 1 << 20;

std::mutex unwritten_mutex;
std::string unwritten;
bool is_dropping = false;

/// Returns false if the reader accepts nothing for `milliseconds`.
bool write_unwritten(int milliseconds) {
  while (!unwritten.empty()) {
    pollfd wanted{STDERR_FILENO, POLLOUT};
    if (poll(&wanted, 1, milliseconds) != 1) return false;
    // A pipe that has any room takes PIPE_BUF bytes without blocking.
    const ssize_t count =
        write(STDERR_FILENO, unwritten.data(), std::min<size_t>(unwritten.size(), PIPE_BUF));
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return false;
    unwritten.erase(0, count < 0 ? std::string::npos : count);
  }
  is_dropping = false;
  return true;
}

}  // namespace

void occupy_standard_descriptors() {
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(descriptor, F_GETFD) < 0) open("/dev/null", O_RDWR);  // gets the lowest free number
  }
}

void write_to_standard_error(std::string_view text) {
  const std::scoped_lock lock(unwritten_mutex);
  const bool has_stalled = !write_unwritten(0);
  if (unwritten.size() < most_unwritten_bytes) {
    unwritten += text;
  } else if (!std::exchange(is_dropping, true)) {
    unwritten += "warning: standard error was not read, so some messages are missing here.\n";
  }
  if (!has_stalled) write_unwritten(reader_patience_milliseconds);
}

void flush_standard_error() {
  const std::scoped_lock lock(unwritten_mutex);
  while (!write_unwritten(reader_patience_milliseconds) && stop_signal() == 0) continue;
}

}  // namespace weft
