#pragma once

#include <atomic>
#include <mutex>

#include "weft/checkpoint/parallel_writer.h"
#include "weft/model/weight.h"
#include "weft/weights/tensor_info.h"

namespace weft {

/// This rank's current shards of the weights and of similar tensors, such as optimizer state, for
/// another thread to save. Nothing is copied at first, since the tensors do not change until the
/// end of the next step. Only tensors that are still unsaved by then need a copy. On a TPU pod, the
/// shards are copied to their hosts immediately.
class Snapshot {
 public:
  using Set = std::vector<Parameter>;

  explicit Snapshot(const std::vector<Set>& sets);

  /// The names, dtypes and unsharded shapes of a set's tensors.
  std::vector<TensorInfo> list(size_t set) const;

  using Write = std::function<void(const StoredTensor&, const Tensor& rows)>;

  /// Collective. Gathers a set's tensors to rank 0's `write`, a few megabytes at a time, and
  /// releases them.
  void stream(const Mesh& mesh, size_t set, const Write& write);

  /// Collective. In place of `stream`, where all ranks see the files. Returns their sums on rank 0.
  FileSums write_in_parallel(const Mesh& mesh, size_t set, ParallelWriter& writer);
  /// If so, it can only be streamed.
  bool is_of_pod() const { return !sets_.front().front().boxes_by_host.empty(); }

  /// The number of bytes that `detach` would have to copy.
  int64_t attached_bytes() const;

  /// Copies the tensors that are still unsaved. Afterwards the originals may change.
  void detach();

  /// Counts the blocks that have been streamed. A thread may wait on it.
  std::atomic<int64_t>& progress() { return progress_; }

 private:
  struct Part {
    StoredTensor stored;
    Layout layout;
    Box box;
    DType type;
    size_t index;  ///< in `values_`
    /// On a TPU pod, these two replace `layout` and `values_`.
    BoxesByHost boxes_by_host;
    std::vector<Piece> pieces;
  };

  void count_block();
  void release(Part& part);
  Tensor collect_block(const Mesh& mesh, const Part& part, const Box& block) const;

  std::vector<std::vector<Part>> sets_;
  mutable std::mutex mutex_;
  Tensors values_;  ///< all sets, concatenated; undefined once streamed
  bool is_detached_ = false;
  std::atomic<int64_t> progress_ = 0;
};

}  // namespace weft
