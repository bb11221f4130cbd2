#pragma once

#include <span>
#include <string>
#include <vector>

namespace weft::sources {

struct SplitFiles {
  std::string split;
  std::vector<std::string> files;
};

/// Infers splits from relative paths, using the first of the `datasets` library's rules that finds
/// any: data/SPLIT-00000-of-00002.*, then a word such as "train" in a folder's name, then such a
/// word in a file's name. Empty if no rule matches.
std::vector<SplitFiles> splits_by_name(std::span<const std::string> files);

/// Applies only the first rule, for shard names.
std::vector<SplitFiles> splits_of_shards(std::span<const std::string> files);

}  // namespace weft::sources
