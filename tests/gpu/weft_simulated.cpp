// The whole program, with simulated GPUs in place of real ones.

#include <string>
#include <vector>

#include "simulated/driver.h"
#include "weft/base/ending.h"
#include "weft/cli/cli.h"

int main(int argc, char** argv) {
  weft::simulated::install_driver();
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  weft::end_process(weft::run_cli(arguments));
}
