#include "weft/report/caller.h"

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

void tell(const Json& event) {
  if (!exists()) return;
  const std::string line = event.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
  char answer = 0;
  if (send(caller_socket(), line.data(), line.size(), MSG_NOSIGNAL) == std::ssize(line)) {
    recv(caller_socket(), &answer, 1, 0);
  }
  has_requested_stop |= answer != '+';
  has_callback_failed |= answer != '+' && answer != '-';
}

bool has_failed() { return has_callback_failed; }

bool wants_a_stop() { return has_requested_stop; }

}  // namespace weft::caller
