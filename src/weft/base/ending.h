#pragma once

namespace weft {

/// Removes the file in which LLVM's OpenMP runtime has registered this process. The runtime does so
/// only in its destructor, which a killed process never reaches.
void forget_openmp_registration();

/// Flushes the streams and exits without static destructors. libtorch's would take its operators
/// apart, for a third as long as it took to load.
[[noreturn]] void end_process(int status);

}  // namespace weft
