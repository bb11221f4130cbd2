#pragma once

#include "weft/data/batching.h"
#include "weft/optim/schedule.h"
#include "weft/settings/settings.h"

namespace weft {

/// How far a run has come.
struct Progress {
  int64_t step = 0;
  int64_t optimizer_steps = 0;  ///< the steps applied to the current optimizer state
  Position position;
};

/// The tokenized training data.
struct DataIdentity {
  int64_t examples = 0;  ///< with packing, the number of packed rows
  int64_t tokens = 0;
  std::string checksum;

  static DataIdentity of(const Examples& examples);
  std::string describe() const;
  bool operator==(const DataIdentity&) const = default;
};

/// The weights that the run started from.
struct ModelIdentity {
  std::string commit;    ///< empty unless they come from the Hub
  std::string checksum;  ///< empty for random initialization
  Mapping types;         ///< each tensor's dtype in the final model
};

/// Best-checkpoint tracking: records which evaluations are comparable.
struct BestCheckpoint {
  std::string checksum;   ///< of the evaluation data and the loss settings
  Indices restarts;       ///< the steps after which the checksum changed
  int64_t best_step = 0;  ///< the step of the final model's weights, if it took the best

  int64_t last_restart() const { return restarts.empty() ? 0 : restarts.back(); }

  /// Records the evaluation data of a launch that starts after `step`. Tracking resets if it
  /// changed. `prompts` is their checksum, if the run has any.
  void set_eval_data(const Examples& examples, const std::string& prompts, const Settings& settings,
                     int64_t step);
};

/// Everything that a checkpoint stores about a run, except tensors. It is the manifest's "state".
struct RunState {
  Progress progress;
  int64_t rows_per_step = 0;
  Schedule schedule{};
  Json settings;  ///< only those that affect the result
  DataIdentity data;
  ModelIdentity model;
  /// Of a reference or teacher that every step asks; otherwise empty.
  std::string reference_checksum;
  std::string origin;  ///< the last path that `resume` named
  BestCheckpoint best_checkpoint;
  std::optional<bool> has_pairs;  ///< missing from old checkpoints
  /// The directory that the settings' relative paths start from, relative to output_dir. Empty if
  /// unknown.
  std::string working_folder;
  /// Whether the run truncates all rows at `max_length` even if the command does not set it. True
  /// for runs that began before the `truncation` setting existed.
  bool cuts_by_default = false;
  Indices finished_steps;  ///< steps at which the run had finished before it was extended
  std::optional<Names> non_finite_at_start;  ///< tensor names; unset until the weights load
  bool only_as_best = false;  ///< saved only as the best checkpoint, not by the save schedule
  /// In a final model: the `early_stopping_patience` that ended its run, or 0.
  int64_t stopped_early = 0;

  /// The step that the weights come from.
  int64_t step_of_weights() const {
    return best_checkpoint.best_step > 0 ? best_checkpoint.best_step : progress.step;
  }

  Json to_json() const;
  static RunState from_json(const Json& state);
};

struct Job;

RowOrder row_order(const Job& job, const RunState& state);

/// The state of a run at `progress`, without the model's identity. `settings.learning_rate` must be
/// resolved. Throws an InputError if the settings give zero steps.
RunState plan_run(const Settings& settings, const Examples& examples,
                  const Progress& progress = {});

}  // namespace weft
