#pragma once

#include <span>
#include <string>

namespace weft {

/// The whole program. Takes the arguments after its name, and returns the exit status.
int run_cli(std::span<const std::string> arguments);

}  // namespace weft
