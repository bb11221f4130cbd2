#pragma once

#include <optional>
#include <sys/types.h>

#include "weft/base/json.h"

namespace weft {

/// A script of python/weft/clients, which reaches a service through that service's own library. It
/// runs in a session of its own, so that Ctrl-C is for weft alone, and speaks only by lines of
/// JSON.
class PythonClient {
 public:
  /// With $WEFT_PYTHON, or else python3. Throws an InputError if that cannot be started.
  explicit PythonClient(const std::string& script);

  ~PythonClient();
  PythonClient(const PythonClient&) = delete;
  PythonClient& operator=(const PythonClient&) = delete;

  /// Kills it, and whatever it has started. So does the destructor.
  void stop() const;

  /// A client that has ended, or takes nothing for so many seconds, loses the message and is
  /// stopped, which `receive` then tells.
  void send(const Json& message, double seconds) const;

  /// Nothing after so many seconds. Once the client has ended, each message has an "error".
  std::optional<Json> receive(double seconds) const;

 private:
  std::string python_;
  mutable std::string received_;
  int socket_ = -1;
  pid_t process_ = 0;
};

}  // namespace weft
