#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "weft/base/files.h"
#include "weft/base/range.h"
#include "weft/weights/digest.h"
#include "weft/weights/safetensors.h"
#include "weft/weights/weight_reader.h"

namespace weft {

/// Tensors that go from a source's files to the output unchanged, such as a vision tower's. The
/// files stay open, so they may be replaced or removed meanwhile.
struct CopiedTensors {
  std::shared_ptr<const WeightReader> reader;
  std::vector<TensorInfo> tensors;
  /// The rows in the source, of those that are listed with more. The others are zeros.
  std::map<std::string, int64_t> stored_rows;
};

/// Writes weights into a folder that has none, under transformers' file names: model.safetensors,
/// or shards with an index.
class WeightWriter {
 public:
  WeightWriter(const Path& folder, std::vector<TensorInfo> tensors, int64_t max_shard_bytes,
               CopiedTensors copied = {});

  /// Writes a single file, since PEFT cannot read shards.
  static WeightWriter of_adapter(const Path& folder, std::vector<TensorInfo> tensors,
                                 safetensors::Metadata metadata);

  /// Writes the next tensor of the list, or its next rows, converted to the listed dtype. A
  /// stack of matrices may come as the rows of each in turn.
  void write(const Tensor& rows);

  /// Call after the last tensor. It writes the copied ones.
  FileSums finish();

  // For a caller that writes the files itself, in place of `write` and `finish`. Their data are the
  // listed tensors and then the copied ones, back to back.
  struct File {
    std::string name;
    std::string header;
    int64_t data_bytes;
  };
  std::vector<File> files() const;
  void read_copies(const std::function<void(const Tensor& rows)>& visit) const;
  /// Does nothing for a single file.
  FileSums write_index() const;

 private:
  struct Shard {
    std::string name;
    Range tensors;
  };

  void start_shard();
  void append(std::string_view bytes);

  Path folder_;
  std::vector<TensorInfo> tensors_;
  CopiedTensors copied_;
  safetensors::Metadata metadata_;
  std::vector<Shard> shards_;
  int64_t values_written_ = 0;  ///< of the tensor that is being written
  int64_t tensors_written_ = 0;
  int64_t shards_written_ = 0;
  std::unique_ptr<AtomicFile> file_;
  Digest digest_;
  FileSums sums_;
};

}  // namespace weft
