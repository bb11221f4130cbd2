#pragma once

#include "weft/job/model_input.h"
#include "weft/weights/stored_weights.h"
#include "weft/weights/weight_writer.h"

// The parts of a saved model's folder. They are worked out before training, so that nothing that
// happens to the source meanwhile can cost the run.

namespace weft {

/// The type that each of the `saved_tensors` is saved in by default; float32 without a source, and
/// for an adapter. It also notes whether a float32 source was fine-tuned from 16 bits.
Mapping types_to_save(const Architecture& model, const StoredWeights* source);

/// Adds that note where the `earlier` types, of the run that saved the source, call for it.
void note_fine_tuning(Mapping& types, const Mapping& earlier);

/// The tensors of a final model, an adapter or an export, in the order of `saved_tensors`.
class FinalWeights {
 public:
  /// Each keeps its name in the `source`, if there is one, and has its type in `types` unless
  /// `save_dtype` is set. An adapter records the `base_checksum`, and `load_in_4bit`.
  FinalWeights(const Architecture& model, const StoredWeights* source, const Mapping& types,
               const Settings& settings, const std::string& base_checksum = "");

  const std::vector<TensorInfo>& tensors() const { return tensors_; }

  /// For those tensors, or for the same in other types.
  WeightWriter writer(const Path& folder, std::vector<TensorInfo> tensors) const;

  /// The type of most of them.
  DType dtype() const;
  int64_t bytes() const;

  /// Rounds some of a tensor's values, in place, to what will be saved. Throws if they
  /// overflow.
  void round(size_t index, const Parameter& part) const;

 private:
  std::vector<TensorInfo> tensors_;
  std::vector<bool> came_in_16_bits_;
  uint64_t seed_;
  bool is_adapter_;
  AdapterBase base_;
  int64_t max_shard_bytes_;
};

/// Warns of the first weights that are not finite. They are saved all the same: a model may come
/// with some, for tokens that it never sees.
class FiniteCheck {
 public:
  void operator()(const StoredTensor& tensor, const Tensor& rows);

 private:
  bool has_warned_ = false;
};

/// The content of the config, the generation config and the tokenizer's files, by their paths in
/// the folder.
using SmallFiles = std::map<Path, std::string>;

/// An adapter's, unless the model has none or it is `merged`.
SmallFiles final_small_files(const ModelInput& model, DType dtype, bool trained_on_chats,
                             bool merged = false);

FileSums write_small_files(const SmallFiles& files, const Path& folder);

}  // namespace weft
