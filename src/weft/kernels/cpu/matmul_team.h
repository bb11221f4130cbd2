#pragma once

#include <atomic>
#include <optional>
#include <span>

#include <c10/util/FunctionRef.h>

#include "weft/kernels/cpu/matmul.h"

// The cores of a virtual machine differ in speed by a tenth from one moment to the next. So a
// thread that has finished its matmuls computes tiles of the other threads', from their packed
// operands. The result does not depend on who computes a tile.

namespace weft {

/// A matrix of words, stored as strips of columns: [strips, rows, strip width]. All three sizes are
/// whole vectors.
struct PackedBlock {
  float* strip_at(int64_t column) const { return data + column * rows; }

  float* data;
  int64_t rows;
  int64_t columns;
  int64_t strip_width;
};

/// A block of a matmul whose operands are ready. A tile is a few of its rows.
struct PackedMatmul {
  Matrix left;  ///< of words
  PackedBlock right;
  int64_t depth;  ///< in words
  Matrix result;
  const float* bias;
  bool accumulate;
  /// Null unless sums are carried from one block of the depth to the next.
  float* partial_sums;
  bool is_first;  ///< along the depth
  bool is_last;
};

/// The tiles that one thread is working through.
class alignas(64) TileQueue {
 public:
  // For the owner, which must `finish` a block before it changes the operands or reads the result.
  void start(const PackedMatmul& block, int64_t tiles);
  Range take_first();  ///< some of the tiles that are left; empty if there are none
  void finish() const;
  void close() { is_closed_ = true; }

  /// Calls `compute` with tiles from the end, while enough are left. Returns whether it took any.
  bool help(c10::function_ref<void(const PackedMatmul&, int64_t tile)> compute);
  bool is_closed() const { return is_closed_; }

 private:
  struct alignas(8) Tiles {
    int32_t begin;
    int32_t end;
  };

  std::optional<int64_t> take_last();

  std::atomic<Tiles> unclaimed_{Tiles{0, 0}};
  std::atomic<int> helpers_ = 0;
  std::atomic<bool> is_closed_ = false;
  PackedMatmul block_{};
};

/// Runs the matmuls in order on the calling thread. They have one unit, and no transposed result.
void multiply_in_order(std::span<const Matmul> matmuls, TileQueue& queue);

/// Like `TileQueue::help`, for the queue of a thread that is in `multiply_in_order`.
bool help_multiply(const MatmulUnit& unit, TileQueue& queue);

/// Calls `work` on that many threads, each of which then helps the others with their matmuls.
void for_each_multiplier(const MatmulUnit& unit, int64_t threads,
                         c10::function_ref<void(int64_t thread, TileQueue& queue)> work);

}  // namespace weft
