#pragma once

#include <string_view>

#include "weft/settings/settings.h"

namespace weft {
class ProcessGroup;
}

namespace weft::cli {

/// Not a failure: it makes the program exit with status 75, after the run has saved a checkpoint
/// and reported that.
struct StoppedBySignal : std::exception {};

void train(Settings settings);
void eval(Settings settings);
void data(Settings settings);
void plan(Settings settings);
void generate(Settings settings);
void chat(Settings settings);
void serve(Settings settings);
void export_model(Settings settings);
void push(Settings settings);
void doctor(Settings settings);

/// Takes run folders and --output, and no settings.
void report(std::span<const std::string> arguments);

/// The checkpoint of a run's best evaluation, or the run's folder if only its final model has those
/// weights. Empty if there is neither.
std::string best_weights_of(const Path& folder);

/// `export` to a FILE.gguf.
void export_gguf(Settings settings);

/// `train` or `eval` with `prepare_only`.
void prepare(Command command, Settings settings);

/// The entry point of an additional rank that `nproc` has started.
[[noreturn]] void worker();

/// What every rank of `doctor` does.
void examine(ProcessGroup& process_group);

/// Writes a result to standard output and flushes it. Throws if that fails.
void print(std::string_view text);

}  // namespace weft::cli
