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

/// Memory for tensors. malloc hands large blocks back to the system, which then faults in and
/// clears every page again in the next step. The arena keeps them, on huge pages. It gives the
/// smallest free block that fits and joins free neighbours, so that it touches little more memory
/// than is ever live at once. Any thread may call it.
class Arena {
 public:
  static constexpr size_t alignment = 64;

  /// Reserves address space in chunks of that size, or of a request's if that is larger.
  explicit Arena(size_t chunk_bytes) : chunk_bytes_(chunk_bytes) {}
  ~Arena();
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  /// Throws if the system has no more memory.
  void* allocate(size_t bytes);

  /// Returns false, and does nothing, for memory that is not the arena's.
  bool release(void* memory);

  /// Past `bytes`, the pages of free blocks go back to the system. Before it touches new pages, the
  /// arena asks how many bytes are `obtainable`: the system would kill the process, not refuse it.
  void limit(size_t bytes, std::function<int64_t()> obtainable);

  /// How far its pages are from that limit.
  size_t spare_bytes();

 private:
  /// False if the system has too few.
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
  std::set<uintptr_t> touched_;  ///< the numbers of the huge pages that may be resident
  size_t limit_ = SIZE_MAX;
  std::function<int64_t()> obtainable_;
  int64_t credit_ = 0;  ///< bytes that may be touched before it is asked again
};

/// The one that `install_arena` installs.
Arena& shared_arena();

/// Makes an arena the home of all large CPU tensors from now on. Under AddressSanitizer, which
/// must see each allocation, it does nothing.
void install_arena();

}  // namespace weft
