#pragma once

#include "weft/checkpoint/output_folder.h"
#include "weft/checkpoint/retention.h"
#include "weft/checkpoint/search.h"
#include "weft/job/model_input.h"
#include "weft/job/run_state.h"

namespace weft {

/// Where a launch of `train` begins. The first rank decides it for all.
struct Start {
  RunState state;
  /// A folder on the first rank's host, and empty to start afresh. It is `output_dir` itself where
  /// the model is there, and only its evaluation is left.
  std::string checkpoint;
  bool is_own = false;                  ///< that lies in `output_dir`
  bool is_finished = false;             ///< so there is nothing to do
  bool has_lost_first_weights = false;  ///< `model` now names the run's own result

  Json to_json() const;
  static Start from_json(const Json& start);
};

/// What can be told of `output_dir` before the model and the data are read.
void check_output(const Settings& settings, const OutputFolder& output);

/// Finds the checkpoint to go on from, and holds the run against it. May set `total_batch_size`, to
/// keep the rows per update. A fresh start does not know its model's identity yet.
Start choose_start(Job& job, bool dtype_is_auto, const ModelInput& model,
                   const OutputFolder& output);

/// What a longer run must be given so as to keep a warm-up that is a fraction; else empty.
std::string warmup_advice(const Settings& settings, const RunState& state);

/// How to extend a wsd run without a rise in its rate; empty if it has no checkpoint for that.
std::string plateau_advice(const Settings& settings, const RunState& state);

/// Reads all the weights.
ModelIdentity identify_model(const ModelInput& model, const std::optional<Path>& weights,
                             const Settings& settings);

/// Whether the run's result replaces the weights that it starts from.
bool trains_in_place(const ModelInput& model, const Path& output_dir);

/// The files and folders that the settings name, and the run must leave where they are.
std::vector<Path> inputs_of(const Settings& settings);

}  // namespace weft
