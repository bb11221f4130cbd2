#include "weft/kernels/cpu/paged_tasks.h"

#include "weft/base/error.h"
#include "weft/kernels/cpu/operands.h"
#include "weft/kernels/cpu/threads.h"

namespace weft {

PagedWork::PagedWork(const PagedAttention& input)
    : head_stride(round_up(input.head_dim(), 64) + 16) {
  const auto* positions = input.positions.const_data_ptr<int64_t>();
  const auto* table = input.pages.const_data_ptr<int64_t>();
  const int64_t width = input.pages.size(1);
  const int64_t all_pages = input.keys.size(0) / page_tokens;
  int64_t all_keys = 0;
  for (int64_t sequence = 0; sequence < input.sequences(); ++sequence) {
    const int64_t end = positions[sequence] + 1;
    if (end < 1 || end > width * page_tokens) fail("position {} has no page", end - 1);
    const Range seen{std::max<int64_t>(0, end - input.window.value_or(end)), end};
    const int64_t first = std::ssize(tasks);
    for (int64_t block = seen.begin / paged_block_keys; block * paged_block_keys < end; ++block) {
      const Range keys = seen.overlap(Range{0, paged_block_keys}.shifted(block * paged_block_keys));
      const PagedTask& task = tasks.emplace_back(PagedTask{
          sequence, std::ssize(tasks), keys, table + sequence * width + keys.begin / page_tokens});
      for (const int64_t page : std::span(task.pages, task.page_count())) {
        if (page < 0 || page >= all_pages) fail("page {} is outside the cache", page);
      }
    }
    blocks_of.push_back({first, std::ssize(tasks)});
    all_keys += seen.size();
  }
  memory = uninitialized({std::ssize(tasks), input.heads() * head_stride});
  results = memory.data_ptr<float>();

  // The samples of a prompt then read its pages one after the other, from the cache.
  std::ranges::sort(tasks, {}, [](const PagedTask& task) { return task.pages[0]; });
  const int64_t count = std::ssize(tasks);
  const int64_t parts = threads_for(count, all_keys * input.heads() * input.head_dim() / count);
  threads.resize(parts);
  for (int64_t index = 0, dealt = 0; index < count; dealt += tasks[index++].keys.size()) {
    Range& own = threads[(dealt + tasks[index].keys.size() / 2) * parts / all_keys];
    own = {own.empty() ? index : own.begin, index + 1};
  }
}

void expect_paged_attention(const PagedAttention& input) {
  expect_dims("q, k and v", input.qkv, 4);
  expect_dims("the cached keys", input.keys, 3);
  expect_dims("the page table", input.pages, 2);
  const DType compute = expect_compute_type("q, k and v", input.qkv.scalar_type());
  const int64_t sequences = input.sequences();
  if (input.group < 1 || input.first_head < 0 || input.heads() < 0 ||
      (input.heads() > 0 &&
       divide_up(input.first_head + input.heads(), input.group) != input.kv_heads())) {
    fail("{} heads in groups of {} do not match {} key-value heads", input.heads(), input.group,
         input.kv_heads());
  }
  if (input.window && *input.window < 1) fail("the window is {}", *input.window);
  const int64_t slots = input.keys.size(0);
  expect_tensor("q, k and v", input.qkv, {1, sequences, input.qkv.size(2), input.head_dim()},
                compute);
  expect_tensor("the cached keys", input.keys, {slots, input.kv_heads(), input.head_dim()},
                compute);
  expect_tensor("the cached values", input.values, input.keys.sizes(), compute);
  expect_optional("the new slots", input.new_slots, {sequences}, at::kLong);
  expect_tensor("the page table", input.pages, {sequences, input.pages.size(1)}, at::kLong);
  expect_tensor("the queries' positions", input.positions, {1, sequences}, at::kLong);
  expect_optional("the keys' bias", input.key_bias, {1, input.heads(), input.most_keys()},
                  at::kFloat);
}

}  // namespace weft
