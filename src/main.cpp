#include <string>
#include <vector>

#include "weft/cli/cli.h"

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  return weft::run_cli(arguments);
}
