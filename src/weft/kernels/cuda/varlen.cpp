#include "weft/kernels/cuda/varlen.h"

#include <cmath>

#include <ATen/ops/_efficient_attention_backward.h>
#include <ATen/ops/_efficient_attention_forward.h>
#include <ATen/ops/_flash_attention_backward.h>
#include <ATen/ops/_flash_attention_forward.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/tensor.h>

#include "weft/kernels/streams.h"

namespace weft {
namespace {

/// The memory-efficient kernel's number for a mask that is causal from the bottom right, or none.
int64_t mask_type(bool is_causal) { return is_causal ? 2 : 0; }

/// The memory-efficient kernel's log-sum-exp has rows padded to a multiple of this.
constexpr int64_t sum_alignment = 32;

Tensor starts_of(const std::vector<int64_t>& lengths, at::Device device) {
  std::vector<int32_t> starts{0};
  for (const int64_t length : lengths) starts.push_back(starts.back() + length);
  return upload_once(at::tensor(starts, at::kInt), device);
}

/// Pads each head with zeros. That changes no score, and the extra outputs are cut off later.
Tensor aligned(const Tensor& x) {
  const int64_t lacking = round_up(x.size(2), head_alignment) - x.size(2);
  if (lacking > 0) return at::constant_pad_nd(x, {0, lacking}, 0).contiguous();
  return is_aligned(x) ? x : x.clone(at::MemoryFormat::Contiguous);
}

Heads aligned(const Heads& heads) { return {aligned(heads.q), aligned(heads.k), aligned(heads.v)}; }

/// [1, tokens, heads, head_dim], with the key-value heads repeated for each query head.
Heads ungrouped(const Heads& heads) {
  const int64_t group = heads.q.size(1) / heads.k.size(1);
  const auto repeated = [&](const Tensor& x) {
    return group == 1 ? x : x.unsqueeze(2).expand({-1, -1, group, -1}).contiguous().flatten(1, 2);
  };
  return {heads.q.unsqueeze(0), repeated(heads.k).unsqueeze(0), repeated(heads.v).unsqueeze(0)};
}

}  // namespace

bool is_aligned(const Tensor& x) {
  return x.stride(0) % head_alignment == 0 && x.stride(1) % head_alignment == 0 &&
         x.storage_offset() % head_alignment == 0;
}

VarlenKernel varlen_kernel_for(const GpuInfo& gpu_info, DType type, int64_t head_dim) {
  const int64_t width = round_up(head_dim, head_alignment);
  // PyTorch does not train with these widths where a block has less shared memory.
  const bool has_less_memory =
      (gpu_info.capability > 80 && gpu_info.capability < 90) || gpu_info.capability >= 120;
  const bool is_barred = has_less_memory && width > 192 && width <= 224;
  const bool fits = width <= 256 && !is_barred;
  return type == at::kBFloat16 && gpu_info.has_bfloat16() && fits ? VarlenKernel::flash
                                                                  : VarlenKernel::memory_efficient;
}

VarlenCall::VarlenCall(VarlenKernel kernel, Lengths lengths, std::optional<int64_t> window,
                       bool is_causal, double scale, at::Device device)
    : kernel_(kernel),
      lengths_(std::move(lengths)),
      window_(window),
      is_causal_(is_causal),
      scale_(scale),
      query_starts_(starts_of(lengths_.queries, device)),
      key_starts_(lengths_.keys == lengths_.queries ? query_starts_
                                                    : starts_of(lengths_.keys, device)),
      most_queries_(std::ranges::max(lengths_.queries)),
      most_keys_(std::ranges::max(lengths_.keys)) {}

/// Flash's window leaves the query's own key out.
std::optional<int64_t> VarlenCall::keys_behind() const {
  return window_ ? std::optional(*window_ - 1) : std::nullopt;
}

AttentionResult VarlenCall::forward(const Heads& heads) const {
  const Heads own = aligned(heads);
  AttentionResult attended;
  if (kernel_ == VarlenKernel::flash) {
    const auto results = at::_flash_attention_forward(
        own.q, own.k, own.v, query_starts_, key_starts_, most_queries_, most_keys_,
        /*dropout_p=*/0, is_causal_, /*return_debug_mask=*/false, std::optional<double>(scale_),
        keys_behind());
    attended = {std::get<0>(results), std::get<1>(results)};
  } else {
    attended = forward_efficiently(own);
  }
  return {attended.output.narrow(2, 0, heads.q.size(2)), attended.log_sum_exp};
}

Heads VarlenCall::backward(const Tensor& gradient, const Heads& heads,
                           const AttentionResult& attended) const {
  const Heads own = aligned(heads);
  const Tensor upstream = aligned(gradient).contiguous();
  // Neither kernel checks that these two are contiguous.
  const AttentionResult dense{aligned(attended.output).contiguous(),
                              attended.log_sum_exp.contiguous()};
  Heads result;
  if (kernel_ == VarlenKernel::flash) {
    std::tie(result.q, result.k, result.v) = at::_flash_attention_backward(
        upstream, own.q, own.k, own.v, dense.output, dense.log_sum_exp, query_starts_, key_starts_,
        most_queries_, most_keys_, /*dropout_p=*/0, is_causal_,
        /*rng_state=*/own.q.new_empty({2}, at::kUInt64),
        /*unused=*/own.q.new_empty({}, at::kUInt64), std::optional<double>(scale_), keys_behind());
  } else {
    result = backward_efficiently(upstream, own, dense);
  }
  const auto cut = [&](const Tensor& x) { return x.narrow(2, 0, heads.q.size(2)); };
  return {cut(result.q), cut(result.k), cut(result.v)};
}

int64_t VarlenCall::padded_length() const { return round_up(most_queries_, sum_alignment); }

/// Each query's index in [sequences × padded length].
Tensor VarlenCall::padded_places() const {
  std::vector<int64_t> places;
  for (int64_t sequence = 0; sequence < std::ssize(lengths_.queries); ++sequence) {
    for (int64_t query = 0; query < lengths_.queries[sequence]; ++query) {
      places.push_back(sequence * padded_length() + query);
    }
  }
  return upload_once(at::tensor(places, at::kLong), query_starts_.device());
}

AttentionResult VarlenCall::forward_efficiently(const Heads& heads) const {
  const auto [q, k, v] = ungrouped(heads);
  const auto results = at::_efficient_attention_forward(
      q, k, v, /*bias=*/std::nullopt, query_starts_, key_starts_, most_queries_, most_keys_,
      /*dropout_p=*/0, mask_type(is_causal_), /*compute_log_sumexp=*/true, scale_,
      /*seqlen_k=*/std::nullopt, window_);
  return {std::get<0>(results).squeeze(0),
          std::get<1>(results).transpose(0, 1).flatten(1).index_select(1, padded_places())};
}

Heads VarlenCall::backward_efficiently(const Tensor& gradient, const Heads& heads,
                                       const AttentionResult& attended) const {
  const auto [q, k, v] = ungrouped(heads);
  const int64_t count = std::ssize(lengths_.queries);
  // The kernel reads the padding, and infinity gives it no weight.
  const Tensor sums = attended.log_sum_exp.new_full({q.size(2), count * padded_length()}, INFINITY)
                          .index_copy_(1, padded_places(), attended.log_sum_exp)
                          .view({q.size(2), count, padded_length()})
                          .transpose(0, 1)
                          .contiguous();
  const Tensor unread = at::empty({}, at::kLong);
  const auto results = at::_efficient_attention_backward(
      gradient.unsqueeze(0), q, k, v, /*bias=*/std::nullopt, attended.output.unsqueeze(0),
      query_starts_, key_starts_, most_queries_, most_keys_, sums, /*dropout_p=*/0,
      /*philox_seed=*/unread, /*philox_offset=*/unread, mask_type(is_causal_),
      /*bias_requires_grad=*/false, scale_, /*num_splits_key=*/std::nullopt, window_);
  const auto regrouped = [&](const Tensor& x) {
    const int64_t kv_heads = heads.k.size(1);
    return x.size(2) == kv_heads ? x.squeeze(0) : x.squeeze(0).unflatten(1, {kv_heads, -1}).sum(2);
  };
  return {std::get<0>(results).squeeze(0), regrouped(std::get<1>(results)),
          regrouped(std::get<2>(results))};
}

}  // namespace weft
