#pragma once

#include "weft/job/sharding.h"
#include "weft/train/loop.h"

// The steps that `train` and `eval` share, on any number of ranks.

namespace weft::cli {

/// Starts or joins the job's ranks. `body` runs on those that prepare the job, and the others
/// follow. It must call the next five in turn, and then hand the job out.
Ending run_job(Command command, const Settings& settings,
               const std::function<Ending(JobSetup&)>& body);

/// Also resolves the settings that depend on the model or on all ranks' machines.
ModelInput open_model(const JobSetup& setup, Settings& settings, Command command);

/// Reads and announces the data. Returns whether chats are among the rows to train on.
bool add_data(Job& job, const ModelInput& model);

/// For a job that has its data: checks that the hosts agree on it.
void check_job(const JobSetup& setup, const Job& job, const ModelInput& model);

/// Fits it to their memory, once its settings are final. A finished run `computes` nothing.
void fit_job(const JobSetup& setup, Job& job, const ModelInput& model, bool computes = true);

/// Also those of `ref_model`. A run that resumes needs none, unless it has an adapter or pairs.
void add_weights(const JobSetup& setup, Job& job, const ModelInput& model);

/// The model that `ref_model` names, which must take the tokens of `model`.
ModelInput open_reference(const Settings& settings, const ModelInput& model);

/// Warns of idle rules, and answers `print_sharding`.
void report_sharding(const Sharding& sharding, const MeshShape& mesh, const Settings& settings,
                     Command command);

/// The part of every rank but the first: it computes, and says nothing.
Ending follow(const JobSetup& setup, const Job& job);

}  // namespace weft::cli
