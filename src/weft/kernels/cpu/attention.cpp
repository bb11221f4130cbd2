#include "weft/base/error.h"
#include "weft/base/profile.h"
#include "weft/kernels/cpu/attention_tiles.h"
#include "weft/kernels/cpu/cpu_kernels.h"
#include "weft/kernels/cpu/operands.h"
#include "weft/kernels/cpu/threads.h"
#include "weft/kernels/options.h"

namespace weft {
namespace {

Shape log_sum_exp_shape(const Tensor& q) { return {q.size(0), q.size(2), q.size(1)}; }

void expect_view(std::string_view name, const Tensor& x, at::IntArrayRef shape, DType type) {
  expect_tensor(name, x, shape, type, Strides::last_contiguous);
}

void expect_positions(const TokenPositions& places, const Tensor& x) {
  const at::IntArrayRef shape = x.sizes().slice(0, 2);
  expect_tensor("attention's segments", places.segments, shape, at::kLong, Strides::any);
  expect_tensor("attention's positions", places.positions, shape, at::kLong, Strides::any);
}

AttentionPlan check_and_plan(const Heads& heads, const AttentionMask& mask) {
  const auto& [q, k, v] = heads;
  expect_dims("attention's q", q, 4);
  expect_dims("attention's k", k, 4);
  const DType compute = expect_compute_type("attention's q", q.scalar_type());
  expect_view("attention's q", q, q.sizes(), compute);
  expect_view("attention's k", k, {q.size(0), k.size(1), k.size(2), q.size(3)}, compute);
  expect_view("attention's v", v, k.sizes(), compute);
  expect_positions(mask.queries, q);
  expect_positions(mask.keys, k);
  check_options(mask);
  if (mask.key_bias.defined()) {
    expect_tensor("attention's key bias", mask.key_bias, {q.size(0), q.size(2), k.size(1)},
                  at::kFloat, Strides::any);
  }
  if (q.size(2) == 0) return {};
  if (k.size(2) == 0 || q.size(2) % k.size(2) != 0) {
    fail("attention has {} heads; expected a multiple of its {} key-value heads", q.size(2),
         k.size(2));
  }
  return plan_attention(mask, q.size(2), k.size(2));
}

}  // namespace

AttentionResult CpuKernels::attention(const Heads& heads, const AttentionMask& mask) const {
  const Profile::Section section("attention");
  AttentionWork work{unit_for(heads.q.scalar_type()), heads, mask, {}, check_and_plan(heads, mask)};
  work.attended = {uninitialized(heads.q.sizes(), heads.q.scalar_type()),
                   uninitialized(log_sum_exp_shape(heads.q))};
  for_each_part(std::ssize(work.plan.threads), [&](int64_t thread) {
    for (const AttentionShare& share : work.plan.threads[thread]) attend_share(work, share);
  });
  return work.attended;
}

void CpuKernels::attention_backward(const Tensor& gradient, const Heads& heads,
                                    const AttentionMask& mask, const AttentionResult& attended,
                                    const Heads& heads_gradient) const {
  const Profile::Section section("attention, backward");
  const AttentionWork work{unit_for(heads.q.scalar_type()), heads, mask, attended,
                           check_and_plan(heads, mask)};
  const auto& [q, k, v] = heads;
  const DType compute = q.scalar_type();
  expect_view("attention's gradient", gradient, q.sizes(), compute);
  expect_view("attention's output", attended.output, q.sizes(), compute);
  expect_tensor("attention's log-sum-exp", attended.log_sum_exp, log_sum_exp_shape(q), at::kFloat);
  expect_view("the gradient of q", heads_gradient.q, q.sizes(), compute);
  expect_view("the gradient of k", heads_gradient.k, k.sizes(), compute);
  expect_view("the gradient of v", heads_gradient.v, v.sizes(), compute);

  // Each share sums the gradients of its keys and values by itself.
  const int64_t padded = padded_head_dim(k.size(3), work.unit);
  const auto& threads = work.plan.threads;
  std::vector<Tensors> sums(threads.size());
  for_each_part(std::ssize(threads), [&](int64_t thread) {
    for (const AttentionShare& share : threads[thread]) {
      const Tensor own = sums[thread].emplace_back(uninitialized({2, share.keys.size(), padded}));
      attend_share_backward(work, share, {gradient, heads_gradient.q, own});
    }
  });
  for_each_range(k.size(1), 2 * k.size(0) * k.size(2) * k.size(3), [&](Range keys) {
    constexpr int64_t in_cache = 64;
    for (int64_t first = keys.begin; first < keys.end; first += in_cache)
      collect_key_gradients(work, sums, keys.overlap({first, first + in_cache}), heads_gradient);
  });
}

}  // namespace weft
