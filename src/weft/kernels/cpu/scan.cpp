// Checks the recurrence's operands, and divides its examples and heads among the threads.

#include <ranges>

#include "weft/base/error.h"
#include "weft/base/profile.h"
#include "weft/kernels/cpu/cpu_kernels.h"
#include "weft/kernels/cpu/operands.h"
#include "weft/kernels/cpu/scan_chunks.h"
#include "weft/kernels/cpu/threads.h"

namespace weft {
namespace {

/// Each thread's tasks, with about the same number of tokens × heads.
std::vector<std::vector<ScanTask>> plan_scan(const Recurrence& input) {
  const int64_t tokens = input.v.size(0);
  const int64_t heads = input.v.size(1);
  const auto* positions = input.positions.const_data_ptr<int64_t>();
  std::vector<std::vector<ScanTask>> threads(
      threads_for(tokens * heads, input.q.size(2) * input.v.size(2)));
  for (Range example; example.end < tokens;) {
    example = {example.end, example.end + 1};
    while (example.end < tokens && positions[example.end] != 0) ++example.end;
    for (int64_t head = 0; head < heads; ++head) {
      const int64_t middle = example.begin * heads + head * example.size() + example.size() / 2;
      std::vector<ScanTask>& tasks = threads[middle * std::ssize(threads) / (tokens * heads)];
      if (tasks.empty() || tasks.back().tokens != example ||
          input.key_head_of(tasks.back().heads.begin) != input.key_head_of(head)) {
        tasks.push_back({example, {head, head}});
      }
      ++tasks.back().heads.end;
    }
  }
  return threads;
}

bool has_whole_group(const Recurrence& input, Range heads) {
  const auto is_boundary = [&](int64_t head) {
    return head == 0 || head == input.v.size(1) || (input.first_head + head) % input.group == 0;
  };
  return is_boundary(heads.begin) && is_boundary(heads.end);
}

}  // namespace

void expect_recurrence(const Recurrence& input) {
  const auto& [q, k, v, log_decay, beta, state, positions, is_delta_rule, group, first_head] =
      input;
  expect_dims("the recurrence's q", q, 3);
  expect_dims("the recurrence's v", v, 3);
  const DType compute = expect_compute_type("the recurrence's v", v.scalar_type());
  const int64_t tokens = v.size(0);
  const int64_t heads = v.size(1);
  if (group < 1 || first_head < 0 || first_head >= group)
    fail("the recurrence starts at head {} of a group of {}", first_head, group);
  const Shape keys{tokens, heads > 0 ? input.key_head_of(heads - 1) + 1 : 0, q.size(2)};
  expect_tensor("the recurrence's q", q, keys, compute, Strides::last_contiguous);
  expect_tensor("the recurrence's k", k, keys, compute, Strides::last_contiguous);
  expect_tensor("the recurrence's v", v, v.sizes(), compute, Strides::last_contiguous);
  expect_tensor("the recurrence's decay", log_decay, {tokens, heads}, at::kFloat);
  expect_tensor("the recurrence's beta", beta, {tokens, heads}, at::kFloat);
  expect_tensor("the recurrence's state", state, {heads, q.size(2), v.size(2)}, at::kFloat);
  expect_tensor("the recurrence's positions", positions, {tokens}, at::kLong);
}

RecurrenceResult CpuKernels::scan(const Recurrence& input) const {
  const Profile::Section section("recurrence");
  expect_recurrence(input);
  RecurrenceResult result{
      uninitialized(input.v.sizes(), input.v.scalar_type()),
      input.v.size(0) == 0 ? input.state : uninitialized(input.state.sizes()).zero_()};
  const auto threads = plan_scan(input);
  for_each_part(std::ssize(threads),
                [&](int64_t thread) { scan_tasks(input, threads[thread], result); });
  return result;
}

RecurrenceGradients CpuKernels::scan_backward(const RecurrenceResult& gradient,
                                              const Recurrence& input) const {
  const Profile::Section section("recurrence, backward");
  expect_recurrence(input);
  const DType compute = input.v.scalar_type();
  expect_tensor("the recurrence's gradient", gradient.output, input.v.sizes(), compute);
  expect_tensor("the gradient of the recurrence's state", gradient.state, input.state.sizes(),
                at::kFloat);
  RecurrenceGradients result{
      uninitialized(input.q.sizes(), compute),
      uninitialized(input.k.sizes(), compute),
      uninitialized(input.v.sizes(), compute),
      uninitialized(input.beta.sizes()),
      uninitialized(input.beta.sizes()),
      input.v.size(0) == 0 ? gradient.state : uninitialized(input.state.sizes()).zero_()};
  const auto part_of = [&](const Tensor& all, const ScanTask& task) {
    return rows_of(all, task.tokens).select(1, input.key_head_of(task.heads.begin));
  };

  // Threads that share a key head each get float32 sums of their own.
  auto threads = plan_scan(input);
  std::map<std::pair<int64_t, int64_t>, std::vector<const ScanTask*>> sharing;
  for (ScanTask& task : threads | std::views::join) {
    const bool is_alone = has_whole_group(input, task.heads);
    const Shape shape{task.tokens.size(), input.q.size(2)};
    task.q_gradient = is_alone ? part_of(result.q, task) : uninitialized(shape);
    task.k_gradient = is_alone ? part_of(result.k, task) : uninitialized(shape);
    if (!is_alone)
      sharing[{task.tokens.begin, input.key_head_of(task.heads.begin)}].push_back(&task);
  }
  for_each_part(std::ssize(threads), [&](int64_t thread) {
    scan_tasks_backward(input, threads[thread], gradient, result);
  });
  for (const auto& [place, tasks] : sharing) {
    const ScanTask& first = *tasks.front();
    for (const ScanTask* task : tasks | std::views::drop(1)) {
      first.q_gradient.add_(task->q_gradient);
      first.k_gradient.add_(task->k_gradient);
    }
    part_of(result.q, first).copy_(first.q_gradient);
    part_of(result.k, first).copy_(first.k_gradient);
  }
  return result;
}

}  // namespace weft
