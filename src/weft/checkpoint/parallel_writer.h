#pragma once

#include "weft/mesh/mesh.h"
#include "weft/weights/weight_writer.h"

namespace weft {

/// Collective. Whether all ranks can write into one file of rank 0's `folder` at once, under the
/// same path. It tries that, since a mounted bucket keeps only the last host's bytes.
bool can_write_in_parallel(const Mesh& mesh, const Path& folder);

/// Writes a `WeightWriter`'s files, with each rank writing its own bytes. A rank that fails goes on
/// without writing, so that no other waits for it, and `finish` throws its error on rank 0.
class ParallelWriter {
 public:
  /// Collective. Only rank 0 has the `folder` and the `writer`. It creates the files.
  ParallelWriter(const Mesh& mesh, const Path& folder, const WeightWriter* writer);
  ~ParallelWriter();
  ParallelWriter(const ParallelWriter&) = delete;
  ParallelWriter& operator=(const ParallelWriter&) = delete;

  /// `offset` counts the bytes of all the tensors before, whichever file they are in.
  void write(int64_t offset, const Tensor& rows);

  /// Collective. `end` is the offset after the last tensor. Rank 0 writes the copied tensors there.
  FileSums finish(int64_t end);

 private:
  struct File {
    Path path;
    int64_t header_bytes;
    Range data;  ///< as `write` counts
    uint32_t crc = 0;
  };

  void put(size_t index, int64_t position, std::span<const char> bytes);
  void close_file();

  const Mesh& mesh_;
  const WeightWriter* writer_;
  std::vector<File> files_;
  FileSums sums_;
  size_t open_index_ = 0;
  int descriptor_ = -1;
  std::string error_;
};

}  // namespace weft
