#pragma once

#include "weft/data/sources/data_source.h"
#include "weft/data/token_file.h"

namespace weft {

/// A folder of token files, named by keys. Several runs, on several hosts, may use one at once.
class TokenCache {
 public:
  /// Under `cache_dir`, or if that is empty under the user's cache folder.
  explicit TokenCache(const std::string& cache_dir);

  const Path& folder() const { return folder_; }

  /// Identifies a file's content in a cache key; nullopt for a pipe. A large file is hashed once,
  /// and afterwards recognized by its size and timestamps. Without `may_read`, it is not hashed,
  /// and those alone identify it.
  std::optional<std::string> fingerprint(const DataFile& file, bool may_read) const;

  /// Null if the cache has no intact file for `key`.
  std::shared_ptr<const TokenFile> find(const Json& key) const;

  /// The folder for a new token file: the cache if writable, or else (with a warning) the temporary
  /// folder.
  Path writable_folder() const;

  /// Opens a finished file, and keeps it under `key` unless that is null.
  std::shared_ptr<const TokenFile> keep(const Path& finished, const Json& key, bool replace) const;

 private:
  Path path_of(const Json& key, std::string_view extension) const;

  Path folder_;
};

}  // namespace weft
