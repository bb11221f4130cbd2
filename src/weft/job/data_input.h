#pragma once

#include "weft/data/dataset.h"
#include "weft/job/model_input.h"

namespace weft {

/// The examples to train or evaluate on, and where they came from.
struct Split {
  std::vector<Dataset> sources;  ///< one for all of them, unless they are mixed
  Indices mixed_counts;          ///< each source's examples in an epoch, if they are mixed
  Indices mixed_sizes;           ///< and how many different ones those are
  int64_t held_out = 0;          ///< by `eval_split`
  /// Says what is left out because it is evaluated on, beyond what `eval_split` asks for.
  std::string kept_from_training;
  Examples examples;  ///< in order, before packing

  bool has_chats() const;
};

/// The data that a command uses.
struct DataInput {
  /// Finds, downloads and tokenizes, and pins the Hub's commits in `settings`, whose `max_length`
  /// must be resolved. `chat_template_time` is set there only if the tokens depend on it.
  DataInput(Settings& settings, const ModelInput& model, Command command);

  Split train;  ///< for `eval`, empty unless `eval_split` holds out of it
  Split eval;   ///< empty for `data`, and for a run that has none
};

/// In rows of `max_length` if the settings ask for packing.
Examples in_rows(const Split& split, const Settings& settings);

/// Whether the settings name something to evaluate on other than all of `dataset`.
bool has_own_eval(const Settings& settings);

}  // namespace weft
