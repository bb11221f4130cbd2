#define HWY_TARGET_INCLUDE "weft/kernels/cpu/scan_step.cpp"

#include <cmath>

#include "weft/base/error.h"
#include "weft/base/profile.h"
#include "weft/kernels/cpu/cpu_kernels.h"
#include "weft/kernels/cpu/operands.h"
#include "weft/kernels/cpu/scan_chunks.h"
#include "weft/kernels/cpu/simd.h"
#include "weft/kernels/cpu/threads.h"

HWY_BEFORE_NAMESPACE();
namespace weft::HWY_NAMESPACE {
namespace {

Row head_of(const Tensor& x, int64_t token, int64_t head) {
  return Row(x).part(token * x.stride(0) + head * x.stride(1), x.size(2));
}

/// Copies q or k to float32. The delta rule scales it to that length.
void read_key(Row source, bool is_delta_rule, float length, std::vector<float>& to) {
  const float factor =
      is_delta_rule
          ? length / std::sqrt(dot(source, source) + static_cast<float>(delta_rule_epsilon))
          : 1;
  Row(to.data(), source.size()).assign(source, factor);
}

/// `items` counts the heads of all tokens.
void step_heads(Range items, const Recurrence& input, const int64_t* slots, const Tensor& result) {
  const int64_t heads = input.v.size(1);
  const int64_t key_dim = input.q.size(2);
  const int64_t value_dim = input.v.size(2);
  std::vector<float> q(key_dim);
  std::vector<float> k(key_dim);
  std::vector<float> written(round_up(value_dim, lanes));
  std::vector<float> output(written.size());
  for (int64_t item = items.begin; item < items.end; ++item) {
    const int64_t token = item / heads;
    const int64_t head = item % heads;
    const int64_t key_head = input.key_head_of(head);
    read_key(head_of(input.q, token, key_head), input.is_delta_rule, 1 / std::sqrt(key_dim), q);
    read_key(head_of(input.k, token, key_head), input.is_delta_rule, 1, k);
    const float decay = std::exp(input.log_decay.const_data_ptr<float>()[item]);
    const float beta = input.beta.const_data_ptr<float>()[item];
    float* state =
        input.state.data_ptr<float>() + (slots[token] * heads + head) * key_dim * value_dim;

    Row(written.data(), value_dim).assign(head_of(input.v, token, head));
    for (int64_t key = 0; key < key_dim && input.is_delta_rule; ++key) {
      const Row row(state + key * value_dim, value_dim);
      const Vector factor = splat(decay * k[key]);
      for (int64_t i = 0; i < value_dim; i += lanes)
        store(&written[i], hn::NegMulAdd(factor, row.load(i), load(&written[i])));
    }
    std::ranges::fill(output, 0.F);
    for (int64_t key = 0; key < key_dim; ++key) {
      const Row row(state + key * value_dim, value_dim);
      const Vector factor = splat(beta * k[key]);
      const Vector query = splat(q[key]);
      for (int64_t i = 0; i < value_dim; i += lanes) {
        const Vector updated = hn::MulAdd(factor, load(&written[i]), row.load(i) * splat(decay));
        row.store(i, updated);
        store(&output[i], hn::MulAdd(query, updated, load(&output[i])));
      }
    }
    head_of(result, token, head).assign({output.data(), value_dim});
  }
}

}  // namespace
}  // namespace weft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft {

HWY_EXPORT(step_heads);

Tensor CpuKernels::scan_step(const Recurrence& input, const Tensor& slots) const {
  const Profile::Section section("recurrence");
  expect_dims("the recurrence's states", input.state, 4);
  expect_tensor("the recurrence's states", input.state, input.state.sizes(), at::kFloat);
  Recurrence one = input;
  one.state = input.state[0];
  expect_recurrence(one);
  expect_tensor("the states' slots", slots, {input.v.size(0)}, at::kLong);
  const std::span own(slots.const_data_ptr<int64_t>(), slots.numel());
  for (const int64_t slot : own) {
    if (slot < 0 || slot >= input.state.size(0)) fail("slot {} is outside the states", slot);
  }
  Tensor result = uninitialized(input.v.sizes(), input.v.scalar_type());
  for_each_range(input.beta.numel(), input.q.size(2) * input.v.size(2), [&](Range items) {
    HWY_DYNAMIC_DISPATCH(step_heads)(items, input, own.data(), result);
  });
  return result;
}

}  // namespace weft
#endif
