#pragma once

#include <functional>
#include <string>
#include <vector>

#include "weft/base/files.h"

namespace weft {

struct DataFile {
  std::string name;  ///< As shown in messages.
  /// Set where the content is known without reading it: a Hub file's repository, commit and path.
  std::string content_id;
  /// The local path. The first call downloads, so files that are never read are never fetched.
  std::function<Path()> fetch;
};

struct SourceRequest {
  /// A file, a glob, a folder, a `save_to_disk` folder, or a Hub id as ID[:CONFIG][@REVISION].
  std::string name;
  std::string config;  ///< ID:CONFIG in `name` takes precedence.
  /// If the source has splits, the first of these that it has is used.
  std::vector<std::string> splits;
};

struct DataSource {
  std::string pinned;  ///< For run.yaml: a Hub source as ID:CONFIG@COMMIT, others as given.
  std::string config;  ///< The selected config; empty if the source has none.
  std::string split;   ///< The selected split; empty if the source has none.
  std::vector<std::string> other_splits;
  bool is_hub = false;
  std::vector<DataFile> files;  ///< In a stable order, and at least one.
};

/// Lists a source's files without reading them. An unknown config or split is an InputError that
/// lists the available ones.
DataSource find_source(const SourceRequest& request);

}  // namespace weft
