#pragma once

#include <map>
#include <string>
#include <vector>

#include "weft/base/files.h"
#include "weft/base/range.h"
#include "weft/weights/file_tensor.h"
#include "weft/weights/quantized_tensor.h"

namespace weft {

struct WeightsEntry;

/// The weights of a Hugging Face folder or a PEFT adapter, in one file or in shards. Prefers
/// safetensors to pickles.
class WeightReader {
 public:
  /// Checks every header against its file, so that a truncated or damaged file is reported early. A
  /// .easy file's arrays keep Flax's names and layout, which `StoredWeights` converts.
  explicit WeightReader(const Path& path);

  WeightReader(Path path, const std::vector<FileTensor>& tensors);

  /// From now on, the parts of each quantized tensor read as one tensor with its values.
  void join_quantized(const Quantization& quantization, bool transposed_linears);
  /// Null for a plain tensor.
  const QuantizedTensor* quantized(const std::string& name) const;

  /// Makes one expert's matrix in a stack readable under `name`.
  TensorInfo add_part(const std::string& name, const std::string& stack, int64_t expert,
                      Range rows);

  /// Every tensor, sorted by name.
  std::vector<TensorInfo> list() const;

  /// Where a plain tensor's values are.
  const FileTensor& entry(const std::string& name) const;

  /// The file that holds the tensor, for error messages.
  const Path& file_of(const std::string& name) const;

  /// Whether the tensor is stored with strides, so that reading a few rows takes many short reads.
  bool is_strided(const std::string& name) const {
    return !quantized_.contains(name) && !entry(name).strides.empty();
  }

  /// Reads `rows` of a tensor into `destination`, which must be contiguous and have the same number
  /// of elements, but may have another dtype if both are floats. Needs a few megabytes of extra
  /// memory, or at most one copy of the heads that interleaved rows belong to.
  void read_rows(const std::string& name, Range rows, const Tensor& destination) const;

 private:
  void add_folder();
  void add_shards(const WeightsEntry& index_entry);

  Path path_;
  std::map<std::string, FileTensor> entries_;
  std::map<std::string, QuantizedTensor> quantized_;
};

}  // namespace weft
