#pragma once

#include <functional>

namespace weft {

/// A transfer in flight. Call it once to wait for the result. On a GPU the current stream waits,
/// not the host.
template <typename Result>
using Pending = std::function<Result()>;

}  // namespace weft
