#pragma once

#include <map>

#include "weft/model/decoder.h"
#include "weft/settings/settings.h"
#include "weft/weights/weight_reader.h"
#include "weft/weights/weight_writer.h"

namespace weft {

/// The tensors of a model folder or a .easy file, matched to the weights that a model needs.
/// Added tokens need rows past the end of a tensor. These read as the mean of the stored rows, so a
/// new token is no likelier than the average token, and the model's predictions barely change.
class StoredWeights {
 public:
  /// A missing tensor or a wrong shape is an InputError. `interleaved_rotary` is the setting of
  /// that name, and matters only to a .easy file.
  StoredWeights(const Path& path, const Architecture& model,
                std::optional<bool> interleaved_rotary = {});

  /// Matches only the `wanted` tensors. They have the model's tensor names but may have other
  /// shapes, as optimizer state does.
  StoredWeights(const Path& path, const Architecture& model,
                const std::vector<StoredTensor>& wanted,
                std::optional<bool> interleaved_rotary = {});

  /// The same for a checkpoint, in which optimizer state may also be bytes.
  static StoredWeights of_checkpoint(const Path& folder, const Architecture& model,
                                     const std::vector<StoredTensor>& wanted);

  /// All of an adapter's tensors, by their names without PEFT's prefix. Those of the towers
  /// are left out.
  static StoredWeights of_adapter(const Path& folder, const Architecture& model);

  /// The name of a tensor that `of_adapter` left out and that changes its tower, if there is one.
  std::optional<std::string> trained_tower_tensor() const;

  /// Rejects leftover tensors that show that the config belongs to another model: a head for
  /// another task, a tied LM head that differs from the embedding, or (unless the user has edited
  /// the config) unused tensors inside the decoder. Warns about other unused tensors. Only one rank
  /// needs to call it.
  void check_unused_tensors(const Architecture& model, bool is_config_edited) const;

  /// The stored name and dtype of one of the model's tensors. For a .easy file, the name and shape
  /// are Hugging Face's. A tied LM head resolves to the embedding.
  const TensorInfo& find(const std::string& name) const;
  bool has(const std::string& name) const { return matched_.contains(name) || name == tied_head_; }
  std::set<std::string> names() const;

  /// The tensor that holds this expert's matrix with those of the others, or null.
  const TensorInfo* stack_of(const std::string& name) const;

  /// What the model does not use, but its output must still have.
  CopiedTensors copied() const { return {reader_, copied_}; }

  /// The format of each matrix that is quantized in the files.
  WeightFormats formats() const;

  /// A dtype that can represent the values of all the matrices.
  DType type_of_matrices() const;

  /// The 16-bit dtype that the float32 matrices were fine-tuned from, if any, judging by samples.
  std::optional<DType> fine_tuned_from() const;

  /// Collective. Loads this rank's shards of the decoder's tensors, and skips tensors that are not
  /// stored here. With a `rounding_seed`, float32 matrices that were fine-tuned from 16 bits are
  /// rounded stochastically where the decoder stores bfloat16.
  void load_into(Decoder& decoder, std::optional<uint64_t> rounding_seed = {}) const;

  /// Where the values of one of the model's tensors are, unless it is quantized.
  const FileTensor& in_file(const std::string& name) const {
    return reader_->entry(find(name).name);
  }

  /// Some rows of one of the model's tensors, as float32.
  Piece read(const std::string& name, Range rows) const;

  /// One checksum of all the values, independent of their files and dtypes. Checkpoints rely on it.
  std::string checksum() const;

  /// Reads some rows as float32, a few megabytes or a thousand rows at a time.
  void for_each_block(const TensorInfo& info, Range rows,
                      const std::function<void(const Piece&)>& visit) const;

  /// Maps each tensor's name to its dtype and a checksum of its values. Reads every tensor.
  Mapping digests() const;

 private:
  void match(const StoredTensor& needed, const Architecture& model);
  void expect_shape(const TensorInfo& info, const Shape& shape) const;
  void load_blocks(const Parameter& parameter, const Kernels& kernels) const;
  void load(const Parameter& parameter, const Mesh& mesh,
            std::optional<uint64_t> rounding_seed) const;
  void read_rows(const TensorInfo& info, Range rows, const Tensor& destination) const;
  Tensor mean_row(const TensorInfo& info) const;
  bool same_values(const TensorInfo& first, const TensorInfo& second) const;

  Path path_;
  bool is_easy_;
  bool accepts_bytes_ = false;
  std::shared_ptr<WeightReader> reader_;
  std::map<std::string, TensorInfo> matched_;
  std::map<std::string, TensorInfo> spare_;
  std::map<std::string, TensorInfo> stacks_;  ///< by the names of their parts
  std::vector<TensorInfo> copied_;
  std::set<std::string> in_float32_;  ///< whatever the dtype of the matrices
  std::string tied_head_;
  std::string embedding_;
};

}  // namespace weft
