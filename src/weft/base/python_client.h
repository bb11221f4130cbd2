#pragma once

#include <optional>
#include <sys/types.h>

#include "weft/base/json.h"

namespace weft {

/// Runs a script from python/weft/clients, which talks to a service through the service's own
/// library, or runs the user's code. The script has its own session, so Ctrl-C reaches only weft.
/// Messages are JSON lines.
class PythonClient {
 public:
  /// What the script prints is dropped, or goes to this program's standard error.
  enum class Output { dropped, shown };

  /// With $WEFT_PYTHON, or else python3. Throws an InputError if that cannot be started.
  explicit PythonClient(const std::string& script, Output output = Output::dropped);

  ~PythonClient();
  PythonClient(const PythonClient&) = delete;
  PythonClient& operator=(const PythonClient&) = delete;

  /// Kills the script and its child processes. The destructor does this too.
  void stop() const;

  /// If the client has exited or reads nothing for `seconds`, the message is lost and the client is
  /// stopped. `receive` then reports that.
  void send(const Json& message, double seconds) const;

  /// Returns nullopt after `seconds`. Once the client has exited, every message has an "error" key.
  std::optional<Json> receive(double seconds) const;

 private:
  std::string python_;
  mutable std::string received_;
  int socket_ = -1;
  pid_t process_ = 0;
};

}  // namespace weft
