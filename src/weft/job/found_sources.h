#pragma once

#include <span>

#include "weft/data/sources/data_source.h"
#include "weft/settings/settings.h"

namespace weft {

/// A source of `dataset` or `eval_dataset`, with its options applied.
struct FoundSource {
  std::string name;  ///< as shown in messages
  DataSource source;
  bool has_own_split = false;  ///< its options name the split
  bool is_partial = false;     ///< its options select some of the rows
};

/// Lists the sources' files, and pins Hub commits in `names`. `options` has no item, one for all
/// sources, or one for each. Its config and split take precedence.
std::vector<FoundSource> find_sources(Names& names, const OptionsOfSources& options,
                                      const std::string& config, const Names& splits);

std::string list_names(std::span<const FoundSource> sources);

/// Refuses the setting `key`, which names a split, if no source has splits.
void require_splits(std::span<const FoundSource> found, std::string_view key);

/// Removes the evaluation files from the training sources, and returns their names. Removes none
/// if both lists have exactly the same files, since the user then means to evaluate on them.
Names remove_evaluated_files(std::vector<FoundSource>& trained,
                             std::span<const FoundSource> evaluated);

}  // namespace weft
