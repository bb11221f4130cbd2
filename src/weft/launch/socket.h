#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <utility>

namespace weft {

inline constexpr const char* loopback_address = "127.0.0.1";

struct Endpoint {
  std::string host;  ///< a name or an address
  int port = 0;

  /// From "host:port" or "[IPv6]:port".
  static std::optional<Endpoint> parse(const std::string& text);
  std::string to_string() const;

  bool is_numeric() const;
  /// Whether the host is spelled as a loopback address. It is not resolved, since a host's own name
  /// may resolve to loopback only on that host.
  bool is_loopback() const;
};

/// A non-blocking TCP socket. A socket that is not open means "no socket".
class Socket {
 public:
  Socket() = default;
  explicit Socket(int descriptor) : descriptor_(descriptor) {}
  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Socket& operator=(Socket&& other) noexcept;
  ~Socket();

  /// Port 0 means any free one. Throws std::system_error.
  static Socket listen(const Endpoint& endpoint);

  /// Tries each of the host's addresses for a few seconds. Throws std::runtime_error.
  static Socket connect(const Endpoint& endpoint);

  /// Returns a closed socket if no connection is pending.
  Socket accept() const;

  bool is_open() const { return descriptor_ >= 0; }
  int descriptor() const { return descriptor_; }

  /// This end, with a numeric host.
  Endpoint local() const;

 private:
  int descriptor_ = -1;
};

/// Sums over this process's TCP connections, including those of libraries, other than `except`.
uint64_t bytes_received_by_all_sockets(const std::set<int>& except);

/// Raises the open-file limit to its maximum, since a rank has two connections to every other rank.
void allow_many_sockets();

}  // namespace weft
