#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "weft/base/files.h"

namespace weft {

/// A download in progress. Only this process writes to the file, because flock is not always
/// reliable. The file survives a failed or killed run, and the next run resumes from a copy of it.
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

  /// The Hub's etag is a large file's SHA-256 or a small file's Git hash. Other etags always match.
  bool matches_etag() const;

  /// Moves the file to `destination`, and removes the other unfinished copies.
  void commit(const Path& destination);

 private:
  Path blob_;
  Path path_;
  int descriptor_ = -1;
  int64_t size_ = 0;
};

/// The unfinished copies of a blob, ours or huggingface_hub's.
std::vector<Path> partial_copies(const Path& blob);

/// Zero if the file does not exist.
int64_t size_or_zero(const Path& file);

}  // namespace weft
