#pragma once

#include <string>
#include <vector>

#include "weft/base/files.h"

namespace weft::sources {

struct SplitPatterns {
  std::string split;
  std::vector<std::string> patterns;
};

/// An item of `configs` in the YAML at the top of a dataset's README.md.
struct DataConfig {
  std::string name;
  bool is_default = false;
  std::string folder;                 ///< `data_dir`, to which the patterns are relative
  std::vector<SplitPatterns> splits;  ///< Empty if the splits are inferred from file names.
  std::string sample_by;
  std::vector<std::string> options;  ///< Keys that make `datasets` read different rows.
};

/// Empty if the README declares no configs. `name` identifies the file in messages.
std::vector<DataConfig> read_data_configs(const Path& readme, const std::string& name);

}  // namespace weft::sources
