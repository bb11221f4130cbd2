// A message is a marker, its length in four bytes, and CBOR.

#include "weft/launch/channel.h"

#include <arpa/inet.h>
#include <cstring>
#include <sys/socket.h>

namespace weft {
namespace {

constexpr std::string_view marker = "weft";
constexpr size_t header_bytes = marker.size() + sizeof(uint32_t);

bool would_block() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

pollfd Channel::events() const {
  const auto wanted = static_cast<int16_t>(outbox_.empty() ? POLLIN : POLLIN | POLLOUT);
  return {open_ ? socket_.descriptor() : -1, wanted};
}

void Channel::send(const Json& message) {
  if (!open_) return;
  const std::string body = to_bytes(message);
  const uint32_t length = htonl(body.size());
  outbox_.append(marker).append(reinterpret_cast<const char*>(&length), sizeof(length)) += body;
  flush();
}

// A failed send leaves the channel open, since the peer's last messages may still be unread.
bool Channel::flush() {
  while (!outbox_.empty()) {
    const ssize_t sent = ::send(socket_.descriptor(), outbox_.data(), outbox_.size(), MSG_NOSIGNAL);
    if (sent < 0 && would_block()) return false;
    outbox_.erase(0, sent < 0 ? std::string::npos : sent);
  }
  return true;
}

std::vector<Json> Channel::receive(size_t longest_message) {
  std::array<char, 1 << 16> block;
  while (open_ && inbox_.size() < header_bytes + longest_message) {
    const ssize_t count = recv(socket_.descriptor(), block.data(), block.size(), 0);
    if (count < 0 && would_block()) break;
    open_ = count > 0;
    if (open_) inbox_.append(block.data(), count);
  }
  std::vector<Json> messages;
  std::string_view rest = inbox_;
  while (rest.size() >= header_bytes) {
    uint32_t length = 0;
    std::memcpy(&length, rest.data() + marker.size(), sizeof(length));
    length = ntohl(length);
    const bool framed = rest.starts_with(marker) && length <= longest_message;
    if (framed && rest.size() < header_bytes + length) break;
    Json message = framed ? Json::from_cbor(rest.substr(header_bytes, length), /*strict=*/true,
                                            /*allow_exceptions=*/false)
                          : Json();
    if (!message.is_object()) {
      open_ = false;
      rest = {};
      break;
    }
    messages.push_back(std::move(message));
    rest.remove_prefix(header_bytes + length);
  }
  inbox_.erase(0, inbox_.size() - rest.size());
  return messages;
}

}  // namespace weft
