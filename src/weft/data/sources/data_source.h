#pragma once

#include <functional>
#include <string>
#include <vector>

#include "weft/data/sources/row_source.h"

namespace weft {

struct DataFile {
  std::string name;  ///< As shown in messages.
  /// Set where the content is known without reading it: a Hub file's repository, commit and path.
  std::string content_id;
  /// The local path. The first call downloads, so files that are never read are never fetched.
  std::function<Path()> fetch;
  /// Set by `apply_options`: what it does to the file's rows, and how they are then opened.
  std::string options_id;
  std::function<std::unique_ptr<RowSource>(const std::string& sample_by)> open_with_options;

  std::unique_ptr<RowSource> open(const std::string& sample_by) const {
    return open_with_options ? open_with_options(sample_by) : open_rows(fetch(), name, sample_by);
  }
};

struct SourceRequest {
  /// A file, a glob, a folder, a `save_to_disk` folder, or a Hub id as ID[:CONFIG][@REVISION].
  std::string name;
  std::string config;  ///< ID:CONFIG in `name` takes precedence.
  /// If the source has splits, the first of these that it has is used.
  std::vector<std::string> splits;
  /// Globs in the folder or repository. If there are any, they select the files instead of
  /// `splits`.
  std::vector<std::string> files;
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
