#pragma once

#include <atomic>
#include <mutex>

#include "weft/model/weight.h"
#include "weft/weights/tensor_info.h"

namespace weft {

/// This rank's pieces of the weights, and of tensors like them, as they are now, for another thread
/// to save. Nothing is copied at first, since they do not change before the next update's end. Only
/// what has not been saved by then needs a copy. A pod's pieces come to their hosts at once.
class Snapshot {
 public:
  using Set = std::vector<Parameter>;

  explicit Snapshot(const std::vector<Set>& sets);

  /// The whole tensors of a set.
  std::vector<TensorInfo> list(size_t set) const;

  using Write = std::function<void(const StoredTensor&, const Tensor& rows)>;

  /// Hands a set's whole tensors to the first rank's `write`, a few megabytes at a time, and lets
  /// go of them. All ranks take part.
  void stream(const Mesh& mesh, size_t set, const Write& write);

  /// What `detach` would have to copy.
  int64_t attached_bytes() const;

  /// After this the originals may change.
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
    /// On a pod, these take the place of the layout and the values.
    BoxesByHost boxes_by_host;
    std::vector<Piece> pieces;
  };

  Tensor collect_block(const Mesh& mesh, const Part& part, const Box& block) const;

  std::vector<std::vector<Part>> sets_;
  mutable std::mutex mutex_;
  Tensors values_;  ///< set after set; absent once streamed
  bool is_detached_ = false;
  std::atomic<int64_t> progress_ = 0;
};

}  // namespace weft
