#pragma once

namespace weft {

/// Removes the shared-memory file in which LLVM's OpenMP runtime registered this process. The
/// runtime removes it only in its destructor, which a killed process never runs.
void forget_openmp_registration();

/// Flushes the streams and exits without running static destructors. libtorch's destructors
/// unregister its operators, which takes a third as long as loading the library.
[[noreturn]] void end_process(int status);

}  // namespace weft
