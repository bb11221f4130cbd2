#include "weft/kernels/cuda/cudnn_attention.h"

#include <ATen/ops/_scaled_dot_product_cudnn_attention.h>
#include <ATen/ops/_scaled_dot_product_cudnn_attention_backward.h>
#include <ATen/ops/empty.h>

#include "weft/kernels/cuda/varlen.h"

namespace weft {
namespace {

bool suits_cudnn(const Tensor& x) {
  return x.scalar_type() == at::kBFloat16 && x.size(3) % head_alignment == 0 &&
         is_aligned(x.flatten(0, 1));
}

}  // namespace

std::optional<CudnnAttention> CudnnAttention::plan(const Gpu& gpu, const Heads& heads,
                                                   const Sequences& sequences, double scale) {
  if (sequences.window || !sequences.is_causal || sequences.list.empty()) return std::nullopt;
  const int64_t length = sequences.list.front().queries.size();
  if (length % cudnn_length_multiple != 0) return std::nullopt;
  Range next{0, length};
  for (const auto& [queries, keys] : sequences.list) {
    if (queries != next || keys != next) return std::nullopt;
    next = next.shifted(length);
  }
  for (const Tensor& x : {heads.q, heads.k, heads.v}) {
    if (x.size(0) * x.size(1) != next.begin || !suits_cudnn(x)) return std::nullopt;
  }
  CudnnAttention call(heads, length, scale);
  if (!gpu.prefers_cudnn_attention(call.batch_)) return std::nullopt;
  return call;
}

CudnnAttention::CudnnAttention(const Heads& heads, int64_t length, double scale)
    : rows_(heads.q.size(0)),
      length_(length),
      scale_(scale),
      batch_{as_batch(heads.q), as_batch(heads.k), as_batch(heads.v)} {}

Tensor CudnnAttention::as_batch(const Tensor& x) const {
  return x.flatten(0, 1).unflatten(0, {-1, length_}).transpose(1, 2);
}

Tensor CudnnAttention::as_rows(const Tensor& x) const {
  return x.transpose(1, 2).flatten(0, 1).unflatten(0, {rows_, -1});
}

AttentionResult CudnnAttention::forward() const {
  const auto results = at::_scaled_dot_product_cudnn_attention(
      batch_.q, batch_.k, batch_.v, /*attn_bias=*/std::nullopt, /*compute_log_sumexp=*/true,
      /*dropout_p=*/0, /*is_causal=*/true, /*return_debug_mask=*/false, scale_);
  return {as_rows(std::get<0>(results)).contiguous(),
          as_rows(std::get<1>(results)).squeeze(3).transpose(1, 2).contiguous()};
}

// libtorch caches a kernel by the strides of q, k and v alone, so the other tensors' strides must
// never vary.
Heads CudnnAttention::backward(const Tensor& gradient, const AttentionResult& attended) const {
  const Tensor sums = as_batch(attended.log_sum_exp.transpose(1, 2).unsqueeze(3))
                          .clone(at::MemoryFormat::Contiguous);
  const Tensor no_seed = gradient.new_empty({}, at::kLong);
  const auto [q, k, v] = at::_scaled_dot_product_cudnn_attention_backward(
      as_batch(gradient.contiguous()), batch_.q, batch_.k, batch_.v,
      as_batch(attended.output.contiguous()), sums, no_seed, no_seed, /*attn_bias=*/{},
      /*cum_seq_q=*/{}, /*cum_seq_k=*/{}, length_, length_, /*dropout_p=*/0, /*is_causal=*/true,
      scale_);
  return {as_rows(q), as_rows(k), as_rows(v)};
}

bool has_cudnn_attention(const Gpu& gpu, DType compute, const HeadSizes& sizes) {
  const auto heads_of = [&](int64_t count) {
    return at::empty({1, cudnn_length_multiple, count, sizes.head_dim},
                     at::device(gpu.device()).dtype(compute));
  };
  const Tensor keys = heads_of(sizes.kv_heads);
  const Range all{0, cudnn_length_multiple};
  return CudnnAttention::plan(gpu, {heads_of(sizes.heads), keys, keys}, {{{all, all}}}, 1)
      .has_value();
}

}  // namespace weft
