#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "weft/base/files.h"
#include "weft/base/range.h"
#include "weft/kernels/tensor.h"

namespace weft {

struct TensorInfo {
  std::string name;
  DType dtype;
  Shape shape;
};

/// The weights of a Hugging Face folder: model.safetensors, or the shards that its index names.
class WeightReader {
 public:
  /// Checks every header against its file, so that a cut or damaged one is named now.
  explicit WeightReader(const Path& folder);

  /// Every tensor, in the order of their names.
  std::vector<TensorInfo> list() const;

  /// The file that holds the tensor, for error messages.
  const Path& file_of(const std::string& name) const;

  /// Reads some rows of a tensor into `destination`, which is contiguous, has that many elements,
  /// and may be of another float type. Holds no more than a few megabytes besides.
  void read_rows(const std::string& name, Range rows, const Tensor& destination) const;

 private:
  struct Entry {
    TensorInfo info;
    int64_t offset;
    std::shared_ptr<const InputFile> file;
  };

  void add_shards(const Path& index_file);
  const Entry& entry(const std::string& name) const;

  Path folder_;
  std::map<std::string, Entry> entries_;
};

/// Writes a folder's weights a tensor at a time, as transformers names them: model.safetensors,
/// or shards with an index. Each file appears whole or not at all.
class WeightWriter {
 public:
  WeightWriter(const Path& folder, std::vector<TensorInfo> tensors, int64_t max_shard_bytes);

  /// Writes the next tensor of the list, converted to its type there.
  void write(const Tensor& tensor);

  /// Call after the last tensor.
  void finish();

 private:
  struct Shard {
    std::string name;
    Range tensors;
  };

  void start_shard();
  void remove_older_weights() const;

  Path folder_;
  std::vector<TensorInfo> tensors_;
  std::vector<Shard> shards_;
  int64_t tensors_written_ = 0;
  int64_t shards_written_ = 0;
  std::unique_ptr<AtomicFile> file_;
};

}  // namespace weft
