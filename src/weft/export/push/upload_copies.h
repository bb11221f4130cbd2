#pragma once

#include <map>

#include "weft/base/files.h"

namespace weft {

/// The files of a commit, by their paths in the repository. Files that mention local folders are
/// replaced by temporary copies without them, which live as long as this object.
class UploadCopies {
 public:
  UploadCopies();

  const std::map<std::string, Path>& files() const { return files_; }

  void add_model(const Path& folder);

  /// Rewrites the manifest with the copies' checksums, so that the uploaded checkpoint is valid.
  void add_checkpoint(const Path& name, const Path& folder);

 private:
  /// Returns the file that will be sent.
  const Path& add(const Path& name, const Path& file);

  StagedFolder scratch_;
  std::map<std::string, Path> files_;
};

}  // namespace weft
