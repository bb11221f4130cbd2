#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "weft/base/files.h"

namespace weft {

/// A download under way. Only this process ever writes to its file, because flock may lie; the
/// file outlives a failed or killed run, and the next run starts from a copy of it.
class PartialBlob {
 public:
  /// `blob` is the finished file's path, and its name is the etag.
  explicit PartialBlob(Path blob);
  ~PartialBlob();
  PartialBlob(const PartialBlob&) = delete;
  PartialBlob& operator=(const PartialBlob&) = delete;

  /// Starts from the longest unfinished copy, if there is one.
  void resume();

  int64_t size() const { return size_; }
  void append(std::string_view bytes);
  void clear();

  /// The Hub's etag is a large file's SHA-256, or a small one's Git hash. Any other kind passes.
  bool matches_etag() const;

  /// Moves the file to its place, and removes the other unfinished copies.
  void commit(const Path& destination);

 private:
  Path blob_;
  Path path_;
  int descriptor_ = -1;
  int64_t size_ = 0;
};

/// The unfinished copies of a blob, ours or huggingface_hub's.
std::vector<Path> partial_copies(const Path& blob);

/// Zero for a file that has gone.
int64_t size_or_zero(const Path& file);

}  // namespace weft
