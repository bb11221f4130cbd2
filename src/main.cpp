#include <string>
#include <vector>

#include "weft/base/ending.h"
#include "weft/base/standard_streams.h"
#include "weft/cli/cli.h"

int main(int argc, char** argv) {
  weft::occupy_standard_descriptors();
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  weft::end_process(weft::run_cli(arguments));
}
