#pragma once

#include <functional>

namespace weft {

/// A transfer that is under way. Calling it, once, waits for the result. On a GPU it is the current
/// stream that waits, and not the host.
template <typename Result>
using Pending = std::function<Result()>;

}  // namespace weft
