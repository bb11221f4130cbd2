#pragma once

#include "weft/data/dataset.h"
#include "weft/job/model_input.h"

namespace weft {

/// The examples to train or evaluate on, and where they came from.
struct Split {
  std::vector<Dataset> sources;  ///< a single combined dataset, unless sources are mixed
  Indices mixed_counts;          ///< examples per epoch from each mixed source
  Indices mixed_sizes;           ///< distinct examples in each mixed source
  int64_t held_out = 0;          ///< by `eval_split`
  int64_t duplicates = 0;        ///< that `deduplicate` left out
  /// A note on data that is left out of training, beyond what `eval_split` asks for.
  std::string kept_from_training;
  Examples examples;  ///< in order, before packing

  bool has_chats() const;
  bool has_rows_for(RowUse use) const;
};

/// The data that a command uses.
struct DataInput {
  /// Finds, downloads and tokenizes the data, and pins Hub commits in `settings`. `max_length` must
  /// already be resolved. Sets `chat_template_time` only if the tokens depend on it.
  /// Without `reads_eval`, a run that evaluates gets only what `eval_split` holds out.
  DataInput(Settings& settings, const ModelInput& model, Command command, bool reads_eval = true);

  Split train;  ///< for `weft eval`, empty unless `eval_split` is set
  Split eval;   ///< empty for `weft data`, and for a run that does not evaluate
};

/// The files that the command evaluates on, without reading them. With `eval_split` those are the
/// training files. Like `DataInput`, it pins Hub commits in `settings`.
struct EvalFiles {
  EvalFiles(Settings& settings, const ModelInput& model, Command command);

  std::string name;  ///< as shown in messages
  std::vector<DataFile> files;
  std::optional<int64_t> max_rows;
};

DataFile first_training_file(Settings settings, const ModelInput& model);

/// The split's examples, packed into rows of `max_length` if the settings ask for packing.
Examples in_rows(const Split& split, const DataSettings& settings);

/// Whether `eval_dataset`, `dataset_test_split` or `eval_split` is set.
bool has_own_eval(const DataSettings& settings);

}  // namespace weft
