#pragma once

#include <map>

#include "weft/model/decoder.h"
#include "weft/settings/settings.h"
#include "weft/weights/weight_reader.h"

namespace weft {

/// The tensors of a folder or a .easy file, matched to the weights that a model needs. Rows past a
/// tensor's end, which new tokens ask for, read as the mean of its rows: so they are no likelier
/// than the average token, and the model's predictions stay nearly as they were.
class StoredWeights {
 public:
  /// A missing tensor or a wrong shape is an InputError. `interleaved_rotary` is the setting of
  /// that name, and matters only to a .easy file.
  StoredWeights(const Path& path, const Architecture& model,
                std::optional<bool> interleaved_rotary = {});

  /// Only the `wanted` tensors, which are named after the model's but may have other shapes, as an
  /// optimizer's state does.
  StoredWeights(const Path& path, const Architecture& model,
                const std::vector<StoredTensor>& wanted,
                std::optional<bool> interleaved_rotary = {});

  /// All of an adapter's tensors, by their names without PEFT's prefix.
  static StoredWeights of_adapter(const Path& folder);

  /// Refuses tensors that show the config to be another model's: another task's head, a stored head
  /// that differs from the embedding it is tied to, and unused tensors inside the decoder, unless
  /// the user has edited the config. Warns of other unused ones. One rank checks for all.
  void check_spare_tensors(const Architecture& model, bool is_config_edited) const;

  /// The name and type under which one of the model's tensors is held. For a .easy file the name
  /// and the shape are Hugging Face's.
  /// A tied head is found as the embedding.
  const TensorInfo& find(const std::string& name) const;
  bool has(const std::string& name) const { return matched_.contains(name) || name == tied_head_; }
  std::set<std::string> names() const;

  /// One that holds the values of all the matrices.
  DType type_of_matrices() const;

  /// The 16-bit type that its float32 matrices were fine-tuned from, judging by a sample of each.
  std::optional<DType> fine_tuned_from() const;

  /// Of the decoder's tensors that it has, reads the rows that this rank owns some of. With a
  /// `rounding_seed`, such matrices are rounded stochastically where the decoder keeps bfloat16.
  void load_into(Decoder& decoder, std::optional<uint64_t> rounding_seed = {}) const;

  /// Some rows of one of the model's tensors, as float32.
  Piece read(const std::string& name, Range rows) const;

  /// One checksum of all the values, whatever their files and types. Checkpoints rely on it.
  std::string checksum() const;

  /// Reads some rows as float32, a few megabytes or a thousand rows at a time.
  void for_each_block(const TensorInfo& info, Range rows,
                      const std::function<void(const Piece&)>& visit) const;

  /// Each tensor's type and a checksum of its values, by its name. It reads them all.
  Mapping digests() const;

 private:
  void load(const Parameter& parameter, std::optional<uint64_t> rounding_seed) const;
  void read_rows(const TensorInfo& info, Range rows, const Tensor& destination) const;
  Tensor mean_row(const TensorInfo& info) const;
  bool same_values(const TensorInfo& first, const TensorInfo& second) const;

  Path path_;
  bool is_easy_;
  WeightReader reader_;
  std::map<std::string, TensorInfo> matched_;
  std::map<std::string, TensorInfo> spare_;
  std::string tied_head_;
  std::string embedding_;
};

}  // namespace weft
