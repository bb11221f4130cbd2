#include "weft/launch/socket.h"

#include <arpa/inet.h>
#include <array>
#include <charconv>
#include <linux/tcp.h>
#include <memory>
#include <netdb.h>
#include <poll.h>
#include <sys/resource.h>
#include <system_error>
#include <unistd.h>

#include "weft/base/error.h"
#include "weft/base/files.h"

namespace weft {
namespace {

constexpr int connect_milliseconds = 3000;
constexpr int socket_flags = SOCK_CLOEXEC | SOCK_NONBLOCK;

using Addresses = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

Addresses resolve(const Endpoint& endpoint) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const std::string port = std::to_string(endpoint.port);
  if (const int error = getaddrinfo(endpoint.host.c_str(), port.c_str(), &hints, &found)) {
    fail("{}", gai_strerror(error));
  }
  return {found, freeaddrinfo};
}

void set_option(const Socket& socket, int level, int option, int value) {
  setsockopt(socket.descriptor(), level, option, &value, sizeof(value));
}

Socket without_delay(int descriptor) {
  Socket socket(descriptor);
  if (socket.is_open()) set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  return socket;
}

Endpoint end_of(const Socket& socket, decltype(&getsockname) ask) {
  sockaddr_storage address{};
  socklen_t length = sizeof(address);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (ask(socket.descriptor(), generic, &length) != 0 ||
      getnameinfo(generic, length, host.data(), host.size(), port.data(), port.size(),
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    return {};
  }
  Endpoint endpoint{host.data(), std::stoi(port.data())};
  // A dual-stack socket shows an IPv4 address with this prefix.
  constexpr std::string_view mapped = "::ffff:";
  if (endpoint.host.starts_with(mapped)) endpoint.host.erase(0, mapped.size());
  return endpoint;
}

/// Returns errno, or 0.
int finish_connecting(const Socket& socket, const addrinfo& address) {
  if (!socket.is_open()) return errno;
  if (::connect(socket.descriptor(), address.ai_addr, address.ai_addrlen) != 0 &&
      errno != EINPROGRESS) {
    return errno;
  }
  pollfd wanted{socket.descriptor(), POLLOUT};
  if (poll(&wanted, 1, connect_milliseconds) != 1) return ETIMEDOUT;
  int error = 0;
  socklen_t length = sizeof(error);
  getsockopt(socket.descriptor(), SOL_SOCKET, SO_ERROR, &error, &length);
  if (error != 0) return error;
  // A socket that keeps retrying a free local port is eventually given that port, and connects to
  // itself.
  const bool to_itself = socket.local().to_string() == end_of(socket, getpeername).to_string();
  return to_itself ? ECONNREFUSED : 0;
}

}  // namespace

std::optional<Endpoint> Endpoint::parse(const std::string& text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string::npos) return std::nullopt;
  Endpoint endpoint{text.substr(0, colon)};
  if (endpoint.host.starts_with('[') && endpoint.host.ends_with(']')) {
    endpoint.host = endpoint.host.substr(1, endpoint.host.size() - 2);
  } else if (endpoint.host.find_first_of(":/ ") != std::string::npos) {
    return std::nullopt;
  }
  const char* end = text.data() + text.size();
  const bool numeric = std::from_chars(text.data() + colon + 1, end, endpoint.port).ptr == end;
  if (endpoint.host.empty() || !numeric || endpoint.port < 1 || endpoint.port > 65535) {
    return std::nullopt;
  }
  return endpoint;
}

std::string Endpoint::to_string() const {
  if (host.find(':') != std::string::npos) return fmt::format("[{}]:{}", host, port);
  return fmt::format("{}:{}", host, port);
}

bool Endpoint::is_numeric() const {
  in6_addr address{};
  return inet_pton(AF_INET, host.c_str(), &address) == 1 ||
         inet_pton(AF_INET6, host.c_str(), &address) == 1;
}

bool Endpoint::is_loopback() const {
  return host == "localhost" || host == "::1" || (is_numeric() && host.starts_with("127."));
}

Socket& Socket::operator=(Socket&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  return *this;
}

Socket::~Socket() {
  if (is_open()) close(descriptor_);
}

Socket Socket::listen(const Endpoint& endpoint) {
  const Addresses address = resolve(endpoint);
  Socket socket(::socket(address->ai_family, SOCK_STREAM | socket_flags, 0));
  if (!socket.is_open()) throw std::system_error(errno, std::generic_category());
  set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  // For a coordinator_address of [::], which IPv4 hosts may call too.
  if (address->ai_family == AF_INET6) set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (bind(socket.descriptor_, address->ai_addr, address->ai_addrlen) != 0 ||
      ::listen(socket.descriptor_, SOMAXCONN) != 0) {
    throw std::system_error(errno, std::generic_category());
  }
  return socket;
}

Socket Socket::connect(const Endpoint& endpoint) {
  const Addresses addresses = resolve(endpoint);
  int error = 0;
  for (const addrinfo* address = addresses.get(); address != nullptr; address = address->ai_next) {
    Socket socket = without_delay(::socket(address->ai_family, SOCK_STREAM | socket_flags, 0));
    set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
    error = finish_connecting(socket, *address);
    if (error == 0) return socket;
  }
  throw std::system_error(error, std::generic_category());
}

Socket Socket::accept() const {
  return without_delay(accept4(descriptor_, nullptr, nullptr, socket_flags));
}

Endpoint Socket::local() const { return end_of(*this, getsockname); }

uint64_t bytes_received_by_all_sockets(const std::set<int>& except) {
  uint64_t total = 0;
  for (const std::string& name : names_in("/proc/self/fd")) {
    const int descriptor = std::stoi(name);
    tcp_info info{};
    socklen_t length = sizeof(info);
    if (!except.contains(descriptor) &&
        getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &length) == 0) {
      total += info.tcpi_bytes_received;
    }
  }
  return total;
}

void allow_many_sockets() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace weft
