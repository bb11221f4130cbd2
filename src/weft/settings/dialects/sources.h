#pragma once

#include "weft/settings/dialects/translation.h"

namespace weft::dialects {

struct Source {
  std::string name;
  SourceOptions options;
};

/// Takes `key`, which holds a split and perhaps a slice of it.
std::string take_split(Translation& job, Section& source, std::string_view key);

/// Takes the arguments of datasets.load_dataset: the path under `path_key`, name, data_dir,
/// data_files, split and revision. Local data files become a source each.
std::vector<Source> take_load_dataset_arguments(Translation& job, const Entry& item,
                                                Section& source, const SourceOptions& options,
                                                std::string_view path_key = "path");

/// Sets `key`, which is dataset or eval_dataset, and its options.
void set_sources(Translation& job, const std::string& key, const std::vector<Source>& sources,
                 const Entry& from);

}  // namespace weft::dialects
