#pragma once

#include <functional>
#include <optional>
#include <string>

#include "weft/base/files.h"
#include "weft/hub/names.h"
#include "weft/hub/settings.h"

namespace weft {

class PartialBlob;

/// One repository's folder in huggingface_hub's cache:
///   blobs/ETAG               a file's bytes
///   snapshots/COMMIT/FILE    a link to its blob, or the bytes where there are no links
///   refs/REVISION            the commit that a branch or tag last had
///   .no_exist/COMMIT/FILE    says that the commit has no such file
///   trees/COMMIT.json        the commit's files, if they have been listed
class HubCache {
 public:
  HubCache(const HubSettings& settings, const std::string& repo, RepoKind kind);

  Path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }
  Path tree(const std::string& commit) const { return folder_ / "trees" / (commit + ".json"); }
  bool has(const std::string& commit, const std::string& file) const;

  std::optional<std::string> commit_of(const std::string& revision) const;
  void remember(const std::string& revision, const std::string& commit) const;

  bool known_absent(const std::string& commit, const std::string& file) const;
  void remember_absent(const std::string& commit, const std::string& file) const;

  /// Adds a file to a snapshot. Calls `download` to complete and verify the file, unless the cache
  /// already has it or another process is downloading it.
  void add(const std::string& commit, const std::string& file, const std::string& etag,
           const std::function<void(PartialBlob&)>& download) const;

 private:
  Path folder_;
  Path locks_;
  bool symlinks_;
};

}  // namespace weft
