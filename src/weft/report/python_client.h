#pragma once

#include <optional>
#include <sys/types.h>

#include "weft/base/json.h"

namespace weft {

/// A script of python/weft/clients, which reaches a service through that service's own library. It
/// runs in a session of its own, so that Ctrl-C is for weft alone, and speaks only by messages.
class PythonClient {
 public:
  /// With $WEFT_PYTHON, or else python3. Throws an InputError if that cannot be started.
  explicit PythonClient(const std::string& script);

  ~PythonClient();
  PythonClient(const PythonClient&) = delete;
  PythonClient& operator=(const PythonClient&) = delete;

  /// Kills it, and whatever it has started. So does the destructor.
  void stop() const;

  /// Never waits. A client that has ended loses the message, which `receive` then tells.
  void send(const Json& message) const;

  /// Nothing after so many seconds. Once the client has ended, each message has an "error".
  std::optional<Json> receive(double seconds) const;

 private:
  std::string python_;
  int socket_ = -1;
  pid_t process_ = 0;
};

}  // namespace weft
