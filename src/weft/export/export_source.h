#pragma once

#include "weft/export/final_model.h"
#include "weft/export/merged_weights.h"
#include "weft/job/run_state.h"

namespace weft {

/// The weights that `weft export` writes, in any format.
class ExportSource {
 public:
  /// Fetches the weights. `run` is the one that saved the model, if any.
  ExportSource(const ModelInput& model, Settings settings, const std::optional<RunState>& run);

  /// Without the adapter, if that is merged.
  const Architecture& architecture() const { return architecture_; }
  const FinalWeights& final_weights() const { return *final_; }

  /// Both give float32. The second has the values of `save_dtype`.
  Tensor read(const StoredTensor& tensor, Range rows);
  Tensor read_rounded(const StoredTensor& tensor, Range rows);

 private:
  Architecture architecture_;
  std::optional<MergedWeights> merged_;
  std::optional<FinalWeights> final_;
  std::map<std::string, size_t> indices_;  ///< in `saved_tensors`
  FiniteCheck check_;
};

/// Throws an InputError if the folder's disk is too full.
void check_room_for_export(int64_t bytes, const Path& folder);

}  // namespace weft
