#pragma once

#include "weft/checkpoint/output_folder.h"
#include "weft/checkpoint/retention.h"
#include "weft/checkpoint/search.h"
#include "weft/job/model_input.h"
#include "weft/job/run_state.h"

namespace weft {

/// Where a launch of `train` begins. Rank 0 decides for all ranks.
struct Start {
  RunState state;
  /// A folder on rank 0's host, or empty to start from scratch. It is `output_dir` itself if the
  /// final model is saved and only its evaluation remains.
  std::string checkpoint;
  bool is_own = false;                  ///< the checkpoint is in `output_dir`
  bool is_finished = false;             ///< there is nothing left to do
  bool has_lost_first_weights = false;  ///< `model` now names the run's own result
  bool checks_while_loading = false;    ///< the checkpoint's tensors have not been verified yet

  Json to_json() const;
  static Start from_json(const Json& start);
};

/// Runs the checks of `output_dir` that need neither the model nor the data.
void check_output(const Settings& settings, const OutputFolder& output);

/// Finds the checkpoint to resume from, and checks the run against it. May set `total_batch_size`,
/// to keep the global batch size. When starting from scratch, the model's identity is left unset.
Start choose_start(Job& job, bool dtype_is_auto, const ModelInput& model,
                   const OutputFolder& output, Verify extent);

/// The flag that keeps the warm-up's length when a run is extended. Empty unless `warmup_steps` is
/// a fraction.
std::string warmup_advice(const OptimizerSettings& settings, const RunState& state);

/// How to extend a wsd run without raising its learning rate again. Empty if there is no checkpoint
/// from before the decay.
std::string plateau_advice(const Settings& settings, const RunState& state);

/// Reads all the weights.
ModelIdentity identify_model(const ModelInput& model, const std::optional<Path>& weights,
                             const ModelSettings& settings);

/// Whether the run's result replaces the weights that it starts from.
bool trains_in_place(const ModelInput& model, const Path& output_dir);

/// The input files and folders in the settings, which the run must not move or delete.
std::vector<Path> inputs_of(const Settings& settings);

}  // namespace weft
