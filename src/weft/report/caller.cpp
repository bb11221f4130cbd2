#include "weft/report/caller.h"

#include <array>
#include <poll.h>
#include <sys/socket.h>

namespace weft::caller {
namespace {

bool has_requested_stop = false;
bool has_callback_failed = false;

int caller_socket() {
  const char* number = std::getenv("WEFT_CALLER");
  return number != nullptr ? static_cast<int>(std::strtol(number, nullptr, 10)) : -1;
}

}  // namespace

bool exists() { return caller_socket() >= 0; }

Json ask(const Json& request) {
  const std::string line = request.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
  std::string_view left = line;
  for (ssize_t size = 0; !left.empty() && (size >= 0 || errno == EINTR);) {
    size = send(caller_socket(), left.data(), left.size(), MSG_NOSIGNAL);
    left.remove_prefix(std::max<ssize_t>(size, 0));
  }
  std::string reply;
  while (!reply.ends_with('\n')) {
    // Waking up now and then tells the watchdog that this rank is alive.
    pollfd wanted{caller_socket(), POLLIN, 0};
    if (poll(&wanted, 1, /*timeout=*/200) <= 0) continue;
    std::array<char, 1 << 14> piece{};
    const ssize_t size = recv(caller_socket(), piece.data(), piece.size(), 0);
    if (size <= 0) return {{"error", "the Python process that started weft has ended."}};
    reply.append(piece.data(), size);
  }
  return Json::parse(reply);
}

void tell(const Json& event) {
  if (!exists()) return;
  const Json reply = ask(event);
  has_callback_failed |= reply.contains("error");
  has_requested_stop |= has_callback_failed || reply.value("stop", false);
}

bool has_failed() { return has_callback_failed; }

bool wants_a_stop() { return has_requested_stop; }

}  // namespace weft::caller
