#pragma once

#include "weft/data/batching.h"
#include "weft/optim/schedule.h"
#include "weft/settings/settings.h"

namespace weft {

/// How far a run has come.
struct Progress {
  int64_t step = 0;
  int64_t optimizer_steps = 0;  ///< the updates that the optimizer's state has seen
  Position position;
};

/// The tokenized training data.
struct DataIdentity {
  int64_t examples = 0;  ///< with packing, the rows that they are packed into
  int64_t tokens = 0;
  std::string checksum;

  static DataIdentity of(const Examples& examples);
  std::string describe() const;
  bool operator==(const DataIdentity&) const = default;
};

/// The weights that the run started from.
struct ModelIdentity {
  std::string commit;    ///< empty unless they are the Hub's
  std::string checksum;  ///< empty if they were drawn
  Mapping types;         ///< each tensor's, for the final model
};

/// Which evaluations can be compared, to find the best.
struct BestCheckpoint {
  std::string checksum;   ///< of their data, and of the terms of their loss
  Indices restarts;       ///< the steps after which that changed
  int64_t best_step = 0;  ///< the step whose weights a final model has, if it has the best ones

  /// A launch that starts after `step` evaluates on these.
  void set_eval_data(const Examples& examples, const Settings& settings, int64_t step);
};

/// All that a checkpoint holds of a run but for tensors. It is the manifest's "state".
struct RunState {
  Progress progress;
  int64_t rows_per_step = 0;
  Schedule schedule{};
  Json settings;  ///< those that decide the maths
  DataIdentity data;
  ModelIdentity model;
  std::string origin;  ///< the last path that `resume` named
  BestCheckpoint best_checkpoint;
  std::optional<bool> has_pairs;  ///< the first runs did not record it
  /// From output_dir to the folder that the settings' relative paths start in; empty if unknown.
  std::string working_folder;
  /// Whether it cuts all rows at `max_length` even if the command gives none, as a run does whose
  /// record began without `truncation`.
  bool cuts_by_default = false;
  Indices finished_steps;  ///< whose weights the run had finished with before it was extended
  std::optional<Names> non_finite_at_start;  ///< tensors; unknown until the weights are loaded
  bool only_as_best =
      false;  ///< the checkpoint was saved for its evaluation, and not by the cadence

  /// The updates that the weights have had.
  int64_t step_of_weights() const {
    return best_checkpoint.best_step > 0 ? best_checkpoint.best_step : progress.step;
  }

  Json to_json() const;
  static RunState from_json(const Json& state);
};

struct Job;

RowOrder row_order(const Job& job, const RunState& state);

/// A run that has made no update, and does not know its model yet. `settings.learning_rate` must be
/// resolved. Settings that leave no update to make are an InputError.
RunState plan_run(const Settings& settings, const Examples& examples,
                  const Progress& progress = {});

}  // namespace weft
