#pragma once

#include <map>

#include "weft/base/files.h"

namespace weft {

/// The files of a commit, by their paths in the repository. Those that name this machine's folders
/// are replaced by copies that do not, which last as long as this object.
class UploadCopies {
 public:
  UploadCopies();

  const std::map<std::string, Path>& files() const { return files_; }

  void add_model(const Path& folder);

  /// With a manifest that has the copies' checksums, so that it is whole there too.
  void add_checkpoint(const Path& name, const Path& folder);

 private:
  /// Returns the file that will be sent.
  const Path& add(const Path& name, const Path& file);

  StagedFolder scratch_;
  std::map<std::string, Path> files_;
};

}  // namespace weft
