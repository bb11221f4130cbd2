#pragma once

#include <exception>
#include <string>

namespace weft {

/// An exception's message for the user: without libtorch's stack trace, and with advice where
/// memory ran out.
std::string explain_failure(const std::exception& error);

}  // namespace weft
