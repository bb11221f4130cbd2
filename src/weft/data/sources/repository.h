#pragma once

#include <functional>
#include <string>
#include <vector>

#include "weft/data/sources/data_source.h"

namespace weft::sources {

/// A folder, or a commit on the Hub, that is laid out as the `datasets` library expects.
struct Repository {
  std::string name;  ///< As shown in messages.
  bool is_hub = false;
  std::vector<std::string> files;  ///< Relative, and sorted.
  std::function<DataFile(const std::string&)> file;
};

/// The files of the requested config and split. The caller sets `pinned`.
DataSource select_files(const Repository& repository, const std::string& config,
                        const std::vector<std::string>& splits);

/// Sets `source.split` to the first `wanted` split that is `present`, and fills
/// `source.other_splits`. Returns the split's index in `present`.
size_t select_split(DataSource& source, const std::string& name,
                    const std::vector<std::string>& present,
                    const std::vector<std::string>& wanted);

}  // namespace weft::sources
