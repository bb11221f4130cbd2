#include "weft/serve/access.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <openssl/crypto.h>

#include "weft/base/format.h"
#include "weft/serve/api_error.h"
#include "weft/settings/settings.h"

namespace weft {
namespace {

bool is_loopback_address(const sockaddr* address) {
  if (address->sa_family == AF_INET6)
    return IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr);
  return ntohl(reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr) >> 24 ==
         IN_LOOPBACKNET;
}

/// Nothing if the name does not resolve.
std::optional<bool> is_only_loopback(const std::string& host, int flags) {
  const addrinfo hints{.ai_flags = flags, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), nullptr, &hints, &found) != 0) return std::nullopt;
  bool result = true;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next)
    result &= is_loopback_address(each->ai_addr);
  freeaddrinfo(found);
  return result;
}

/// A Host header without its port and brackets.
std::string name_in_host_header(const std::string& header) {
  return lower_case(header.starts_with('[') ? header.substr(1, header.find(']') - 1)
                                            : header.substr(0, header.find(':')));
}

}  // namespace

Access::Access(std::string host, const std::string& api_key)
    : host_(std::move(host)), api_key_(trimmed(api_key)) {
  const std::optional<bool> is_local = is_only_loopback(host_, /*flags=*/0);
  if (!is_local)
    reject(
        "host is {}, which is no address of this machine.\nUse 127.0.0.1, or 0.0.0.0 with an API "
        "key.",
        excerpt(host_));
  if (*is_local || needs_key()) return;
  reject(
      "other machines can reach {}, so the server needs an API key.\nSet {} to a long random text, "
      "or leave out --host.",
      host_, api_key_variable);
}

void Access::check_origin(const std::string& host, const std::string& origin,
                          const std::string& fetch_site) const {
  const bool is_foreign = (!origin.empty() && origin != "http://" + host) ||
                          fetch_site == "cross-site" || fetch_site == "same-site";
  if (is_foreign) throw ApiError(403, "web pages of other origins may not call this server.");
  // A page can make its own name resolve to this machine, and is then of the same origin.
  const std::string name = name_in_host_header(host);
  if (needs_key() || host.empty() || name == "localhost" || name == lower_case(host_) ||
      is_only_loopback(name, AI_NUMERICHOST) == true)
    return;
  throw ApiError(403, fmt::format("the request is for the host {}. Without an API key, this server "
                                  "answers only to localhost.",
                                  excerpt(host)));
}

void Access::check_key(const std::string& authorization) const {
  constexpr std::string_view scheme = "bearer ";
  const bool is_right =
      lower_case(authorization).starts_with(scheme) &&
      authorization.size() == scheme.size() + api_key_.size() &&
      CRYPTO_memcmp(authorization.data() + scheme.size(), api_key_.data(), api_key_.size()) == 0;
  if (needs_key() && !is_right)
    throw ApiError(401,
                   "the API key is missing or wrong. Send it as \"Authorization: Bearer KEY\".", "",
                   "invalid_api_key");
}

}  // namespace weft
