#pragma once

#include <exception>
#include <functional>
#include <string>

namespace weft {

/// An exception's message for the user: without libtorch's stack trace, and with advice where
/// memory ran out.
std::string explain_failure(const std::exception& error);

/// Gives that advice for this process's job. Call it before any other thread may fail.
void advise_on_memory(std::function<std::string()> advice);

}  // namespace weft
