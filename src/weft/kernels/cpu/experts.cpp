#include <bit>

#include "weft/base/profile.h"
#include "weft/kernels/cpu/cpu_kernels.h"
#include "weft/kernels/cpu/operands.h"

namespace weft {
namespace {

/// oneDNN compiles a bfloat16 matmul for each shape, which takes as long as running an expert. So
/// lengths are rounded up to buckets, eight for each power of two.
int64_t bucketed_length(int64_t count) {
  const auto octave = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(count)));
  return round_up(count, std::max<int64_t>(octave / 8, 16));
}

}  // namespace

Tensors CpuKernels::tokens_of_experts(const Tensor& chosen, DType compute) const {
  const Profile::Section section("routing");
  expect_dims("the choice of experts", chosen, 2);
  expect_tensor("the choice of experts", chosen, chosen.sizes(), at::kBool);
  const int64_t tokens = chosen.size(0);
  const Tensor by_expert = chosen.t().contiguous();
  Tensors lists;
  for (int64_t expert = 0; expert < chosen.size(1); ++expert) {
    const std::span chose(by_expert.const_data_ptr<bool>() + expert * tokens, tokens);
    const int64_t count = std::ranges::count(chose, true);
    const int64_t length =
        operand_type(compute) == at::kBFloat16 ? std::min(bucketed_length(count), tokens) : count;
    lists.push_back(uninitialized({length}, at::kLong));
    auto* next = lists.back().data_ptr<int64_t>();
    int64_t padding = length - count;
    for (int64_t token = 0; token < tokens; ++token) {
      if (chose[token] || padding-- > 0) *next++ = token;
    }
  }
  return lists;
}

}  // namespace weft
