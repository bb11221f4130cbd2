#include "weft/base/ending.h"

#include <cstdio>
#include <cstdlib>
#include <sys/mman.h>
#include <unistd.h>

#include <fmt/format.h>

#include "weft/base/standard_streams.h"

namespace weft {

void forget_openmp_registration() {
  shm_unlink(fmt::format("/__KMP_REGISTERED_LIB_{}_{}", getpid(), getuid()).c_str());
}

void end_process(int status) {
  flush_standard_error();
#ifdef __SANITIZE_ADDRESS__
  std::exit(status);  // runs the leak check
#else
  std::fflush(nullptr);
  forget_openmp_registration();
  std::_Exit(status);
#endif
}

}  // namespace weft
