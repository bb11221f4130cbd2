#pragma once

#include "weft/completion/completer.h"
#include "weft/plan/workload.h"

namespace weft {
struct Job;
}

namespace weft::cli {

/// What differs between the ways to generate.
struct Generating {
  /// Reads and checks the prompts, before any weights are downloaded.
  std::function<GenerationSizes(Job&, ModelInput&)> prepare;
  /// Runs on rank 0, and must make and finish a `MeshEngine`.
  std::function<void(Decoder&, const Job&, const ModelInput&)> run;
};

/// A `Generating::run` that completes prompts by the job's settings.
decltype(Generating::run) with_completer(
    std::function<void(Completer&, const Job&, const ModelInput&)> run);

/// Starts the ranks, loads the model, and runs the engine on them.
void run_generation(Command command, Settings settings, const Generating& generating);

/// Such as "stopped by --max_new_tokens"; empty unless a limit ended the sample.
std::string describe_limit(const Completion& sample, const Job& job);

}  // namespace weft::cli
