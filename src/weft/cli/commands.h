#pragma once

#include <string_view>

#include "weft/settings/settings.h"

namespace weft {
class ProcessGroup;
}

namespace weft::cli {

/// No failure, but the way to exit status 75: the run has saved a checkpoint, and said so.
struct StoppedBySignal : std::exception {};

void train(Settings settings);
void eval(Settings settings);
void data(Settings settings);
void plan(Settings settings);
void generate(Settings settings);
void export_model(Settings settings);
void push(Settings settings);
void doctor(Settings settings);

/// `train` or `eval` with `prepare_only`.
void prepare(Command command, Settings settings);

/// A further rank that `nproc` has started.
[[noreturn]] void worker();

/// What every rank of `doctor` does.
void examine(ProcessGroup& process_group);

/// Writes a result to standard output at once; a failure to do so is an error.
void print(std::string_view text);

}  // namespace weft::cli
