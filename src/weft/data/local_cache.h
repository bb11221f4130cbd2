#pragma once

#include "weft/base/files.h"

namespace weft {

/// The files that weft makes and can make again: tokens, and rows from Python. A process holds a
/// shared lock on each one that it uses, and a file's modification time is that of its last use.
class LocalCache {
 public:
  /// Under `cache_dir`, or if that is empty under the user's cache folder.
  explicit LocalCache(const std::string& cache_dir);

  const Path& tokens() const { return tokens_; }
  const Path& rows() const { return rows_; }

  /// Whether Python has written it, and so has named it after its content.
  static bool is_rows_file(const Path& path);

  /// Keeps the file from being removed until this process ends.
  static void hold(const Path& file);

  struct Trimmed {
    int64_t removed_bytes = 0;
    int64_t kept_bytes = 0;
  };

  /// Removes files that nobody holds, those used longest ago first, until the rest fits in `limit`.
  Trimmed trim(int64_t limit) const;

 private:
  Path tokens_;
  Path rows_;
};

}  // namespace weft
