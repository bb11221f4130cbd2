#pragma once

#include <span>
#include <string>
#include <vector>

namespace weft::sources {

struct SplitFiles {
  std::string split;
  std::vector<std::string> files;
};

/// The splits that relative paths show, by the first of the `datasets` library's rules that finds
/// any: data/SPLIT-00000-of-00002.*, a word such as "train" in a folder's name, or one in a file's.
/// Empty if none does.
std::vector<SplitFiles> splits_by_name(std::span<const std::string> files);

/// By the first of those rules alone.
std::vector<SplitFiles> splits_of_shards(std::span<const std::string> files);

}  // namespace weft::sources
