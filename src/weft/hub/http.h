#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace weft::http {

struct Response {
  int status = 0;
  std::map<std::string, std::string> headers;  ///< Their names are in lower case.
  std::string body;                            ///< Empty if `Request::receive` consumed it.
  std::string redirect;                        ///< The redirect's absolute URL, if any.

  bool ok() const { return status / 100 == 2; }

  /// Empty if there is no such header.
  std::string header(const std::string& name) const;
  std::optional<int64_t> number(const std::string& name) const;
};

struct Request {
  std::string url;
  bool head = false;
  std::string token;
  int64_t first_byte = 0;
  double timeout = 0;  ///< Seconds without any data before the request fails.

  /// Receives the body of a successful response, one block at a time.
  std::function<void(const Response&, std::string_view)> receive;
};

/// No complete response arrived.
class Failure : public std::runtime_error {
 public:
  enum class Kind { unreachable, interrupted, untrusted };

  Failure(Kind why, const std::string& message) : std::runtime_error(message), kind(why) {}

  Kind kind;
};

/// Sends one request at a time, and keeps connections open between them.
class Client {
 public:
  /// `certificates` is the path of a CA bundle. If empty, libcurl's or the system's is used.
  explicit Client(std::string certificates);

  /// Does not follow redirects, so that the caller decides which hosts see the token.
  Response send(const Request& request);

 private:
  std::string certificates_;
  std::shared_ptr<void> handle_;
};

/// Whether two URLs have the same scheme, host and port.
bool same_origin(const std::string& first, const std::string& second);

/// Percent-encodes everything but letters, digits, "-._~" and the characters in `kept`.
std::string escape(std::string_view text, std::string_view kept = "");

}  // namespace weft::http
