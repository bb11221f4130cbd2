#pragma once

#include "weft/job/model_input.h"
#include "weft/weights/stored_weights.h"
#include "weft/weights/weight_writer.h"

// The contents of a saved model's folder. They are determined before training, so that later
// changes to the source model cannot make the save fail.

namespace weft {

/// The default dtype to save each of the `saved_tensors` in: float32 for an adapter, or if there is
/// no source. The result also has an entry that notes if a float32 source was fine-tuned from 16
/// bits, and one for each tensor that was dequantized.
Mapping types_to_save(const Architecture& model, const StoredWeights* source);

/// Adds the fine-tuned-from entry to `types` if any of the `earlier` dtypes is not float32.
/// `earlier` comes from the run that saved the source.
void note_fine_tuning(Mapping& types, const Mapping& earlier);

/// The tensors of a final model, an adapter or an export, in the order of `saved_tensors`.
class FinalWeights {
 public:
  /// Each tensor keeps its name from `source`, if given, and gets its dtype from `types` unless
  /// `save_dtype` is set. An adapter records `base_checksum` and `load_in_4bit`.
  FinalWeights(const Architecture& model, const StoredWeights* source, const Mapping& types,
               const Settings& settings, const std::string& base_checksum = "");

  const std::vector<TensorInfo>& tensors() const { return tensors_; }

  /// A writer for `tensors()`, or for the same tensors in other dtypes.
  WeightWriter writer(const Path& folder, std::vector<TensorInfo> tensors) const;

  /// The dtype that covers the most parameters.
  DType dtype() const;
  int64_t bytes() const;
  /// The part of `bytes` that is copied from the source, such as a vision tower.
  int64_t copied_bytes() const;

  /// Rounds part of a tensor, in place, to the values that will be saved. Throws on overflow.
  void round(size_t index, const Parameter& part) const;

 private:
  std::vector<TensorInfo> tensors_;
  std::map<std::string, TensorInfo> stacks_;  ///< by the names of their parts
  CopiedTensors copied_;
  std::vector<bool> came_in_16_bits_;
  uint64_t seed_;
  bool is_adapter_;
  AdapterBase base_;
  int64_t max_shard_bytes_;
};

/// Warns about the first tensor with non-finite values. It is still saved: a pretrained model may
/// have such values for tokens that it never sees.
class FiniteCheck {
 public:
  void operator()(const StoredTensor& tensor, const Tensor& rows);

 private:
  bool has_warned_ = false;
};

/// The content of the config, the generation config and the tokenizer's files, by their paths in
/// the folder.
using SmallFiles = std::map<Path, std::string>;

/// Returns an adapter's files if the model has an adapter and `merged` is false, otherwise a full
/// model's.
SmallFiles final_small_files(const ModelInput& model, DType dtype, bool trained_on_chats,
                             bool merged = false);

FileSums write_small_files(const SmallFiles& files, const Path& folder);

}  // namespace weft
