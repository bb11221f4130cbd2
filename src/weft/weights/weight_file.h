#pragma once

#include <bit>
#include <cstdint>
#include <string>

#include "weft/base/error.h"
#include "weft/base/files.h"
#include "weft/base/range.h"

/// Helpers that the readers of all formats use to parse untrusted files.
namespace weft {

static_assert(std::endian::native == std::endian::little, "stored values are little-endian");

[[noreturn]] void reject_as_damaged(const Path& path, const std::string& cause);

/// Throws an InputError that says how to replace the file.
template <typename... Args>
[[noreturn]] void damaged(const Path& path, fmt::format_string<Args...> cause, Args&&... args) {
  reject_as_damaged(path, fmt::format(cause, std::forward<Args>(args)...));
}

/// The first `count` bytes, or fewer if the file is shorter.
std::string start_of(const InputFile& file, int64_t count);

/// A clone without Git LFS holds a few lines of text in place of each large file.
void refuse_lfs_pointer(const InputFile& file);

/// Throws unless the tensor's name is UTF-8, as every format requires.
void check_name(const Path& path, const std::string& name);

/// Reads a byte range of a file sequentially. Reading past the end of the range is an InputError.
class FileCursor {
 public:
  /// Throws unless the file holds all of `part`.
  FileCursor(const InputFile& file, Range part);

  const Path& path() const { return file_.path(); }
  int64_t position() const { return rest_.begin; }
  bool at_end() const { return rest_.empty(); }

  /// Skips bytes without reading them, and returns their range in the file.
  Range skip(int64_t count);

  /// Skips the next `count` bytes, and returns a cursor over them.
  FileCursor take(int64_t count) { return {file_, skip(count)}; }

  uint8_t byte();
  uint64_t little_endian(int bytes);
  uint64_t big_endian(int bytes);

  /// For names and other short strings. A very large `count` is reported as a damaged file.
  std::string text(int64_t count);

 private:
  const InputFile& file_;
  Range rest_;
  std::string buffer_;
  int64_t buffer_start_ = 0;
};

}  // namespace weft
