#pragma once

#include <string_view>

#include "weft/settings/settings.h"

namespace weft::cli {

void train(Settings settings);
void eval(Settings settings);
void data(Settings settings);
void generate(Settings settings);

/// A further rank of `train` or `eval`.
void worker();

/// Writes a result to standard output at once; a failure to do so is an error.
void print(std::string_view text);

}  // namespace weft::cli
