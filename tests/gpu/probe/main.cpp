#include <fmt/format.h>

#include "probe/probe.h"
#include "weft/base/error.h"
#include "weft/kernels/failure.h"
#include "weft/kernels/self_check.h"

#ifndef WEFT_REAL_GPU
#include "simulated/driver.h"
#endif

int main(int argc, char** argv) try {
  using namespace weft;
#ifndef WEFT_REAL_GPU
  simulated::install_driver();
#endif
  Gpu& gpu = claim_gpu(0);
  if (argc > 1) {
    probe::train(gpu, argv[1]);
    return 0;
  }
  fmt::print("{}; libtorch {}, {}\n", gpu.card().name, libtorch_version(),
             gpu_driver()->versions());
  return probe::check_kernels(gpu) ? 0 : 1;
} catch (const std::exception& error) {
  std::fputs(("error: " + weft::explain_failure(error) + '\n').c_str(), stderr);
  return 1;
}
