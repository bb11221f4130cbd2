#pragma once

#include <optional>

#include "weft/base/json.h"

// Reward functions and tools run in the Python process that called weft, or else in one of their
// own.

namespace weft {

/// A user's function has raised an exception, or returned something else than it should.
class UserCodeError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Returns nothing if a stop signal interrupts it. python/weft/clients/user_code.py has the
/// requests.
std::optional<Json> ask_user_code(const Json& request);

/// For a request that imports functions, whose errors are the input's fault.
Json load_user_code(const Json& request);

}  // namespace weft
