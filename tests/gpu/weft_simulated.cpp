// The whole program, with simulated GPUs in place of real ones.

#include <string>
#include <vector>

#include "simulated/driver.h"
#include "weft/cli/cli.h"

int main(int argc, char** argv) {
  weft::simulated::install_driver();
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  return weft::run_cli(arguments);
}
