#include "weft/launch/listeners.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <ifaddrs.h>
#include <map>
#include <net/if.h>
#include <netdb.h>
#include <sstream>
#include <system_error>

#include "weft/base/error.h"

namespace weft {
namespace {

using AddressSet = std::set<std::string>;

/// Empty unless the address is IPv4, or IPv6 and not link-local.
std::string numeric_address(const sockaddr* address) {
  std::array<char, NI_MAXHOST> text{};
  const bool is_ip =
      address != nullptr && (address->sa_family == AF_INET || address->sa_family == AF_INET6) &&
      getnameinfo(address,
                  address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6),
                  text.data(), text.size(), nullptr, 0, NI_NUMERICHOST) == 0;
  return is_ip && !std::string_view(text.data()).starts_with("fe80:") ? text.data() : "";
}

AddressSet addresses_of_name(const std::string& name) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(name.c_str(), nullptr, &hints, &found) != 0) return {};
  AddressSet addresses;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next)
    addresses.insert(numeric_address(each->ai_addr));
  freeaddrinfo(found);
  addresses.erase("");
  return addresses;
}

/// The non-loopback addresses of each interface that is up.
std::map<std::string, AddressSet> addresses_beyond_loopback() {
  ifaddrs* found = nullptr;
  if (getifaddrs(&found) != 0) return {};
  std::map<std::string, AddressSet> interfaces;
  for (const ifaddrs* each = found; each != nullptr; each = each->ifa_next) {
    const std::string address = numeric_address(each->ifa_addr);
    if (!address.empty() && (each->ifa_flags & (IFF_UP | IFF_LOOPBACK)) == IFF_UP)
      interfaces[each->ifa_name].insert(address);
  }
  freeifaddrs(found);
  return interfaces;
}

std::string interface_of_default_route() {
  std::ifstream routes("/proc/net/route");
  for (std::string line; std::getline(routes, line);) {
    std::string name;
    std::string destination;
    std::istringstream(line) >> name >> destination;
    if (destination == "00000000") return name;
  }
  return {};
}

/// The addresses of GLOO_SOCKET_IFNAME's interface. Without it, and if `may_guess`, those of the
/// only interface or of the default route's.
AddressSet addresses_for_other_hosts(bool may_guess) {
  auto interfaces = addresses_beyond_loopback();
  if (const char* named = std::getenv("GLOO_SOCKET_IFNAME"); named != nullptr && *named != 0)
    return interfaces[std::string(named, std::strcspn(named, ","))];
  if (!may_guess) return {};
  return interfaces.size() == 1 ? interfaces.begin()->second
                                : interfaces[interface_of_default_route()];
}

}  // namespace

std::vector<Socket> listen_for_ranks(const Placement& placement) {
  const Endpoint& coordinator = placement.coordinator;
  std::vector<Socket> listeners;
  int port = placement.port_is_taken ? 0 : coordinator.port;
  const auto listen_on = [&](const AddressSet& addresses) {
    for (const std::string& address : addresses) {
      try {
        port = listeners.emplace_back(Socket::listen({address, port})).local().port;
      } catch (const std::system_error& error) {
        if (error.code() == std::errc::address_not_available ||
            error.code() == std::errc::address_family_not_supported)
          continue;
        reject(
            "cannot listen on {} for the other ranks: {}.\nGive every process a "
            "--coordinator_address with a free port.",
            coordinator.to_string(), error.what());
      }
    }
  };
  if (coordinator.is_numeric() || coordinator.is_loopback()) {
    listen_on({coordinator.is_numeric() ? coordinator.host : loopback_address});
  } else {
    const AddressSet addresses = addresses_of_name(coordinator.host);
    listen_on(addresses);
    // Other hosts know the name by another address: Debian maps a host's own name to 127.0.1.1,
    // and behind NAT the name's address is on no interface.
    const auto is_loopback = [](const Socket& each) { return each.local().is_loopback(); };
    if (std::ranges::all_of(listeners, is_loopback))
      listen_on(addresses_for_other_hosts(/*may_guess=*/!addresses.contains(loopback_address)));
  }
  if (!listeners.empty()) return listeners;
  reject(
      "cannot listen on {} for the other ranks: this host has no such address.\nStart process 0 on "
      "the host that --coordinator_address names.",
      coordinator.to_string());
}

}  // namespace weft
