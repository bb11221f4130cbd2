#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <span>
#include <unordered_map>
#include <vector>

namespace weft {

/// The allocator for CPU tensors. malloc returns large blocks to the system, so the next step has
/// to fault in and clear every page again. The arena keeps them instead, on huge pages. It
/// allocates by best fit and coalesces free neighbours, so it touches little more memory than the
/// peak of live tensors. Thread-safe.
class Arena {
 public:
  static constexpr size_t alignment = 64;

  /// Reserves address space in chunks of `chunk_bytes`, or of a request's size if that is larger.
  explicit Arena(size_t chunk_bytes) : chunk_bytes_(chunk_bytes) {}
  ~Arena();
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  /// Throws if the system has no more memory.
  void* allocate(size_t bytes);

  /// Returns false, and does nothing, for memory that is not the arena's.
  bool release(void* memory);

  /// Above `bytes` of resident memory, the pages of free blocks go back to the system. Before
  /// touching new pages, the arena calls `obtainable` for the bytes still available, because the
  /// system would kill the process rather than fail the allocation.
  void limit(size_t bytes, std::function<int64_t()> obtainable);

 private:
  /// Records the pages as touched. Returns false if the system has too little memory for them.
  bool note_pages(const std::byte* start, size_t bytes);
  void give_back_pages(size_t down_to);
  void grow(size_t bytes);
  void add_free(std::byte* start, size_t bytes);
  void remove_free(std::byte* start, size_t bytes);

  size_t chunk_bytes_;
  std::mutex mutex_;
  std::vector<std::span<std::byte>> chunks_;
  std::unordered_map<void*, size_t> live_;
  std::map<std::byte*, size_t> free_by_address_;
  std::set<std::pair<size_t, std::byte*>> free_by_size_;
  std::set<uintptr_t> touched_;  ///< indices of the huge pages that may be resident
  size_t limit_ = SIZE_MAX;
  std::function<int64_t()> obtainable_;
  int64_t credit_ = 0;  ///< bytes that may be touched before `obtainable_` is called again
};

/// The arena that `install_arena` installs.
Arena& shared_arena();

/// Makes libtorch allocate all large CPU tensors from the arena. Does nothing under
/// AddressSanitizer, which must see each allocation.
void install_arena();

}  // namespace weft
