#include "simulated/ledger.h"

#include <cstring>

#include <fmt/ranges.h>

namespace weft::simulated {
namespace {

/// No process has an address with this bit.
constexpr uintptr_t device_bit = uintptr_t{1} << 60;
constexpr size_t block_alignment = 256;

void* moved(const void* address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(address) ^ device_bit);
}

void* unset_memory(size_t bytes) {
  const size_t whole = round_up(bytes + 1, block_alignment);
  return std::memset(std::aligned_alloc(block_alignment, whole), 0xff, whole);
}

void join(Clock& clock, const Clock& other) {
  for (const auto& [stream, time] : other) clock[stream] = std::max(clock[stream], time);
}

Range bytes_under(const Tensor& tensor) {
  int64_t last = tensor.storage_offset();
  for (int dim = 0; dim < tensor.dim(); ++dim) last += (tensor.size(dim) - 1) * tensor.stride(dim);
  return {tensor.storage_offset() * tensor.element_size(), (last + 1) * tensor.element_size()};
}

}  // namespace

int64_t& current_stream() {
  thread_local int64_t stream = 0;
  return stream;
}

void violation(const std::string& message) {
  fmt::print(stderr, "simulated GPU: {}\n", message);
  std::abort();
}

void* Ledger::behind(const void* address) { return address != nullptr ? moved(address) : nullptr; }

void* Ledger::allocate(size_t bytes) {
  const std::scoped_lock lock(mutex_);
  const auto size = static_cast<int64_t>(bytes);
  TORCH_CHECK_WITH(OutOfMemoryError, held + size <= limit, "CUDA out of memory.");
  held += size;
  peak = std::max(peak, held);
  void* address = moved(unset_memory(bytes));
  blocks_[address] = {size, current_stream()};
  return address;
}

void* Ledger::allocate_pinned(size_t bytes) {
  const std::scoped_lock lock(mutex_);
  void* address = unset_memory(bytes);
  blocks_[address] = {static_cast<int64_t>(bytes)};
  return address;
}

// libtorch reuses a freed block at once, on the stream that allocated it.
void Ledger::release(void* address) {
  const std::scoped_lock lock(mutex_);
  const Block block = std::move(blocks_.extract(address).mapped());
  std::free(block.stream ? behind(address) : address);
  if (!block.stream) return;
  held -= block.bytes;
  for (const Access& access : block.accesses) {
    if (!has_seen(*block.stream, access))
      violation(
          fmt::format("{} bytes are freed while stream {} uses them", block.bytes, access.stream));
  }
}

bool Ledger::is_pinned(const void* address) {
  const std::scoped_lock lock(mutex_);
  const auto found = blocks_.find(address);
  return found != blocks_.end() && !found->second.stream;
}

bool Ledger::has_seen(int64_t stream, const Access& access) {
  return access.time <= std::max(clocks_[stream][access.stream], finished_[access.stream]);
}

void Ledger::use(const Tensor& tensor, Use use) {
  if (capturing != nullptr) capturing->memory.push_back(tensor);
  if (tensor.numel() == 0) return;
  const std::scoped_lock lock(mutex_);
  const int64_t stream = current_stream();
  const Access now{bytes_under(tensor), stream, ++clocks_[stream][stream], use};
  std::vector<Access>& accesses = blocks_.at(tensor.storage().data()).accesses;
  for (const Access& before : accesses) {
    const bool both_read = use == Use::reads && before.use == Use::reads;
    if (both_read || before.bytes.overlap(now.bytes).empty() || has_seen(stream, before)) continue;
    violation(fmt::format("streams {} and {} race for a tensor of {}", before.stream, stream,
                          tensor.sizes().vec()));
  }
  std::erase_if(accesses, [&](const Access& before) {
    const bool is_covered = before.bytes.overlap(now.bytes).size() == before.bytes.size();
    return before.time <= finished_[before.stream] ||
           (is_covered && before.stream == stream && (before.use == use || use == Use::writes));
  });
  accesses.push_back(now);
}

Clock Ledger::mark(int64_t stream) {
  const std::scoped_lock lock(mutex_);
  return clocks_[stream];
}

void Ledger::wait(int64_t stream, const Clock& mark) {
  const std::scoped_lock lock(mutex_);
  join(clocks_[stream], mark);
}

void Ledger::host_waits(int64_t stream, std::string_view why) {
  if (capturing != nullptr) violation(fmt::format("the host waits during a capture: {}", why));
  while (is_stuck) continue;  // A thread that waits for CUDA spins.
  const std::scoped_lock lock(mutex_);
  join(finished_, clocks_[stream]);
  trace(fmt::format("wait {} {}", stream, why));
}

void Ledger::trace(std::string_view line) {
  static const char* const path = std::getenv("WEFT_SIMULATED_TRACE");
  if (path == nullptr) return;
  const std::scoped_lock lock(mutex_);
  if (!trace_.is_open()) trace_.open(fmt::format("{}.{}", path, claimed));
  trace_ << line << '\n' << std::flush;
}

Ledger& ledger() {
  static auto* const only = new Ledger;  // Tensors are freed after main, too.
  return *only;
}

}  // namespace weft::simulated
