#pragma once

#include <map>
#include <string>
#include <vector>

#include "weft/base/files.h"
#include "weft/base/range.h"
#include "weft/weights/file_tensor.h"

namespace weft {

struct WeightsEntry;

/// The weights of a Hugging Face folder or a PEFT adapter: safetensors or else pickled, in one file
/// or in shards.
class WeightReader {
 public:
  /// Checks every header against its file, so that a cut or damaged one is named now. A .easy
  /// file gives its arrays as Flax names and lays them out; `StoredWeights` converts those.
  explicit WeightReader(const Path& path);

  WeightReader(Path path, const std::vector<FileTensor>& tensors);

  /// Every tensor, in the order of their names.
  std::vector<TensorInfo> list() const;

  /// The file that holds the tensor, for error messages.
  const Path& file_of(const std::string& name) const;

  /// Whether its rows lie across the file, so that reading few at a time takes many short reads.
  bool is_scattered(const std::string& name) const { return !entry(name).strides.empty(); }

  /// Reads some rows of a tensor into `destination`, which is contiguous, has that many elements,
  /// and may be of another float type. Holds a few megabytes besides, or at most one copy of
  /// the heads that interleaved rows belong to.
  void read_rows(const std::string& name, Range rows, const Tensor& destination) const;

 private:
  void add_folder();
  void add_shards(const WeightsEntry& index_entry);
  const FileTensor& entry(const std::string& name) const;

  Path path_;
  std::map<std::string, FileTensor> entries_;
};

}  // namespace weft
