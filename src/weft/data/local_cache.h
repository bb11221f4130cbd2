#pragma once

#include "weft/base/files.h"

namespace weft {

/// Files that weft can regenerate: tokens, and rows from Python. A process holds a shared lock on
/// each file that it uses. A file's modification time records its last use.
class LocalCache {
 public:
  /// Under `cache_dir`, or if that is empty under the user's cache folder.
  explicit LocalCache(const std::string& cache_dir);

  const Path& tokens() const { return tokens_; }
  const Path& rows() const { return rows_; }

  /// Whether the file holds rows from Python, in which case its name is a hash of its content.
  static bool is_rows_file(const Path& path);

  /// Keeps the file from being removed until this process ends.
  static void hold(const Path& file);

  struct Trimmed {
    int64_t removed_bytes = 0;
    int64_t kept_bytes = 0;
  };

  /// Removes unlocked files, least recently used first, until the rest fit in `limit` bytes.
  Trimmed trim(int64_t limit) const;

 private:
  Path tokens_;
  Path rows_;
};

}  // namespace weft
