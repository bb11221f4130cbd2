#pragma once

#include <exception>
#include <functional>
#include <string>

namespace weft {

/// Formats an exception for the user: drops libtorch's stack trace, and adds advice to
/// out-of-memory errors.
std::string explain_failure(const std::exception& error);

/// Sets the advice that is added to out-of-memory errors. Call it before any other thread may fail.
void advise_on_memory(std::function<std::string()> advice);

}  // namespace weft
