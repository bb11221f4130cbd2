#include "weft/kernels/cpu/arena.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/alloc_cpu.h>

#include "weft/base/range.h"

namespace weft {
namespace {

constexpr size_t huge_page = size_t{2} << 20;
constexpr size_t modest_chunk = size_t{256} << 20;
/// Headroom for the rest of the process. Also the bytes touched between two checks of the system's
/// free memory.
constexpr int64_t reserve = int64_t{32} << 20;
/// malloc keeps smaller blocks itself, and in the arena they would split the large ones.
constexpr size_t least_arena_bytes = size_t{64} << 10;

#ifdef __SANITIZE_ADDRESS__
constexpr bool sanitized = true;
#else
constexpr bool sanitized = false;
#endif

/// Empty on failure.
std::span<std::byte> map_memory(size_t bytes, int flags) {
  bytes = round_up(bytes, huge_page);
  void* start =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  if (start == MAP_FAILED) return {};
  madvise(start, bytes, MADV_HUGEPAGE);  // Only a hint: small pages work too.
  return {static_cast<std::byte*>(start), bytes};
}

/// Untouched pages cost nothing, so one chunk is as large as physical memory. Its untouched tail is
/// then the largest free block, which best fit picks last.
size_t default_chunk_bytes() {
  rlimit address_space{};
  const bool limited =
      getrlimit(RLIMIT_AS, &address_space) != 0 || address_space.rlim_cur != RLIM_INFINITY;
  return limited ? modest_chunk : sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

class ArenaAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    void* memory =
        bytes < least_arena_bytes ? c10::alloc_cpu(bytes) : shared_arena().allocate(bytes);
    return {memory, memory, &release, c10::Device(c10::kCPU)};
  }

  c10::DeleterFnPtr raw_deleter() const override { return &release; }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

 private:
  static void release(void* memory) {
    if (!shared_arena().release(memory)) c10::free_cpu(memory);
  }
};

}  // namespace

// Never destroyed, like the allocator: tensors in static variables may outlive both.
Arena& shared_arena() {
  static auto* const arena = new Arena(default_chunk_bytes());
  return *arena;
}

Arena::~Arena() {
  for (const std::span<std::byte> chunk : chunks_) munmap(chunk.data(), chunk.size());
}

void* Arena::allocate(size_t bytes) {
  bytes = round_up(std::max<size_t>(bytes, 1), alignment);
  const std::scoped_lock lock(mutex_);
  if (free_by_size_.empty() || free_by_size_.rbegin()->first < bytes) grow(bytes);
  const auto [size, start] = *free_by_size_.lower_bound({bytes, nullptr});
  if (!note_pages(start, bytes)) {
    give_back_pages(0);
    if (!note_pages(start, bytes)) throw std::bad_alloc();
  }
  remove_free(start, size);
  if (size > bytes) add_free(start + bytes, size - bytes);
  live_.emplace(start, bytes);
  give_back_pages(limit_);
  return start;
}

void Arena::limit(size_t bytes, std::function<int64_t()> obtainable) {
  const std::scoped_lock lock(mutex_);
  limit_ = bytes;
  obtainable_ = std::move(obtainable);
}

bool Arena::note_pages(const std::byte* start, size_t bytes) {
  const uintptr_t first = reinterpret_cast<uintptr_t>(start) / huge_page;
  const uintptr_t end = divide_up(reinterpret_cast<uintptr_t>(start + bytes), huge_page);
  const int64_t fresh =
      (end - first - std::distance(touched_.lower_bound(first), touched_.lower_bound(end))) *
      huge_page;
  if (fresh == 0) return true;
  credit_ -= fresh;
  if (obtainable_ && credit_ < 0) {
    if (obtainable_() < fresh + 2 * reserve) return false;
    credit_ = reserve;
  }
  for (uintptr_t page = first; page < end; ++page) touched_.insert(page);
  return true;
}

// The smallest free blocks go first, because they are the least likely to be reused.
void Arena::give_back_pages(size_t down_to) {
  const auto is_over = [&] { return touched_.size() * huge_page > down_to; };
  for (auto block = free_by_size_.lower_bound({huge_page, nullptr});
       block != free_by_size_.end() && is_over(); ++block) {
    const auto address = reinterpret_cast<uintptr_t>(block->second);
    auto page = touched_.lower_bound(divide_up(address, huge_page));
    while (page != touched_.end() && *page < (address + block->first) / huge_page && is_over()) {
      madvise(block->second + (*page * huge_page - address), huge_page, MADV_DONTNEED);
      page = touched_.erase(page);
    }
  }
}

bool Arena::release(void* memory) {
  const std::scoped_lock lock(mutex_);
  const auto block = live_.extract(memory);
  if (block.empty()) return false;
  add_free(static_cast<std::byte*>(memory), block.mapped());
  return true;
}

void Arena::grow(size_t bytes) {
  std::span<std::byte> chunk;
  if (bytes <= chunk_bytes_) chunk = map_memory(chunk_bytes_, MAP_NORESERVE);
  if (chunk.empty()) chunk = map_memory(bytes, 0);
  if (chunk.empty()) throw std::bad_alloc();
  chunks_.push_back(chunk);
  add_free(chunk.data(), chunk.size());
}

void Arena::add_free(std::byte* start, size_t bytes) {
  if (const auto next = free_by_address_.find(start + bytes); next != free_by_address_.end()) {
    bytes += next->second;
    remove_free(next->first, next->second);
  }
  if (const auto after = free_by_address_.lower_bound(start); after != free_by_address_.begin()) {
    if (const auto [previous, size] = *std::prev(after); previous + size == start) {
      remove_free(previous, size);
      start = previous;
      bytes += size;
    }
  }
  free_by_address_.emplace(start, bytes);
  free_by_size_.emplace(bytes, start);
}

void Arena::remove_free(std::byte* start, size_t bytes) {
  free_by_address_.erase(start);
  free_by_size_.erase({bytes, start});
}

void install_arena() {
  if (sanitized) return;
  static auto* const allocator = new ArenaAllocator;
  c10::SetCPUAllocator(allocator, /*priority=*/1);
}

}  // namespace weft
