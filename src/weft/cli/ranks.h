#pragma once

#include "weft/job/sharding.h"
#include "weft/plan/workload.h"
#include "weft/train/loop.h"
#include "weft/train/method.h"

// The setup stages that `train`, `eval`, `generate`, `chat` and `serve` share, on any number of
// ranks.

namespace weft::cli {

/// Starts or joins the job's ranks. `body` runs on the ranks that prepare the job, and the others
/// call `follow`. `body` must call the next five functions in order, and then `JobSetup::hand_out`.
Ending run_job(Command command, const Settings& settings,
               const std::function<Ending(JobSetup&)>& body);

/// Opens the model, and resolves the settings that depend on it or on the cluster's hardware.
ModelInput open_model(const JobSetup& setup, Settings& settings, Command command);

/// Loads the data, with its prompts if the job generates, and prints its summary. Returns whether
/// the training rows include chats.
bool add_data(Job& job, ModelInput& model);

/// Checks that all hosts have the same data, and reports the sharding. Call it after `add_data`.
void check_job(const JobSetup& setup, const Job& job, const ModelInput& model);

/// Fits the job to the ranks' memory, once its settings are final. `computes` is false for a run
/// that has already finished.
void fit_job(const JobSetup& setup, Job& job, const ModelInput& model, const Method& method,
             bool computes = true);

/// `fit_job` for the commands that only generate.
void fit_generation(const JobSetup& setup, Job& job, const ModelInput& model,
                    const GenerationSizes& sizes);

/// Fetches the weights of the model and of its reference or teacher. A resumed run needs them only
/// for an adapter, or if its method says so.
void add_weights(const JobSetup& setup, Job& job, const ModelInput& model);

/// Warns about unused partition rules, and prints the table for `print_sharding`.
void report_sharding(const Sharding& sharding, const MeshShape& mesh, const Settings& settings,
                     Command command);

/// What every rank except rank 0 runs: it computes, and prints nothing.
Ending follow(const JobSetup& setup, const Job& job);

}  // namespace weft::cli
