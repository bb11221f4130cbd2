#pragma once

#include "weft/kernels/cuda/gpu_info.h"
#include "weft/kernels/kernels.h"

// libtorch's two variable-length attention kernels behind one interface. docs/gpus.md lists the
// behaviour that this relies on.

namespace weft {

/// The alignment of sizes, strides and addresses, in elements. libtorch's kernels do not check all
/// three.
inline constexpr int64_t head_alignment = 8;

/// Checks the strides and the address of [tokens, heads, head_dim].
bool is_aligned(const Tensor& x);

enum class VarlenKernel { flash, memory_efficient };

VarlenKernel varlen_kernel_for(const GpuInfo& gpu_info, DType type, int64_t head_dim);

/// Both kernels launch at least one block per sequence, along a grid dimension with this limit.
inline constexpr int64_t most_sequences = 65535;

/// One call, on sequences that are concatenated and are masked as `Sequences` says. Here q is
/// [queries, heads, head_dim], k and v are [keys, kv_heads, head_dim], and the log-sum-exp is
/// [heads, queries].
class VarlenCall {
 public:
  /// The length of each sequence. With a window, the memory-efficient kernel's backward pass needs
  /// equal query and key lengths.
  struct Lengths {
    std::vector<int64_t> queries;
    std::vector<int64_t> keys;
  };

  VarlenCall(VarlenKernel kernel, Lengths lengths, std::optional<int64_t> window, bool is_causal,
             double scale, at::Device device);

  AttentionResult forward(const Heads& heads) const;
  Heads backward(const Tensor& gradient, const Heads& heads, const AttentionResult& attended) const;

 private:
  AttentionResult forward_efficiently(const Heads& heads) const;
  Heads backward_efficiently(const Tensor& gradient, const Heads& heads,
                             const AttentionResult& attended) const;
  Tensor padded_places() const;
  int64_t padded_length() const;
  std::optional<int64_t> keys_behind() const;

  VarlenKernel kernel_;
  Lengths lengths_;
  std::optional<int64_t> window_;
  bool is_causal_;
  double scale_;
  Tensor query_starts_;  ///< [sequences + 1], int32
  Tensor key_starts_;
  int64_t most_queries_;
  int64_t most_keys_;
};

}  // namespace weft
