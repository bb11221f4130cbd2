#pragma once

#include <poll.h>

#include "weft/base/json.h"
#include "weft/launch/socket.h"

namespace weft {

/// Messages over a socket. No call blocks, so a hung peer cannot hang this end.
class Channel {
 public:
  Channel() = default;
  explicit Channel(Socket socket) : socket_(std::move(socket)), open_(socket_.is_open()) {}

  /// False once the peer has disconnected or has sent a malformed message.
  bool is_open() const { return open_; }
  const Socket& socket() const { return socket_; }

  /// What to wait for before the next `flush` and `receive`.
  pollfd events() const;

  void send(const Json& message);

  /// Sends as much queued data as it can, and returns whether the queue is empty.
  bool flush();

  /// The complete messages received, each a JSON object. One over `longest_message` bytes closes
  /// the channel.
  std::vector<Json> receive(size_t longest_message = 64 << 20);

 private:
  Socket socket_;
  bool open_ = false;
  std::string outbox_;
  std::string inbox_;
};

}  // namespace weft
