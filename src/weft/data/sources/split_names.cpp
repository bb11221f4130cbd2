#include "weft/data/sources/split_names.h"

#include <algorithm>
#include <array>
#include <map>

#include "weft/data/sources/file_patterns.h"

namespace weft::sources {
namespace {

struct UsualSplit {
  std::string split;
  std::vector<std::string> words;
};

const std::array<UsualSplit, 3> usual_splits{{
    {"train", {"train", "training"}},
    {"validation", {"validation", "valid", "dev", "val"}},
    {"test", {"test", "testing", "eval", "evaluation"}},
}};

bool has_word(std::string_view path, std::string_view word) {
  constexpr std::string_view separators = "/-._ 0123456789";
  const auto is_edge = [&](size_t at) {
    return at >= path.size() || separators.find(path[at]) != path.npos;
  };
  for (size_t at = path.find(word); at != path.npos; at = path.find(word, at + 1)) {
    if ((at == 0 || is_edge(at - 1)) && is_edge(at + word.size())) return true;
  }
  return false;
}

std::vector<SplitFiles> splits_by_word(std::span<const std::string> files, bool in_folders) {
  std::vector<SplitFiles> splits;
  for (const auto& [split, words] : usual_splits) {
    SplitFiles found{split};
    for (const std::string& word : words) {
      for (const std::string_view file : files) {
        const size_t name = file.rfind('/') + 1;
        const std::string_view part = in_folders ? file.substr(0, name) : file.substr(name);
        if (has_word(part, word)) found.files.emplace_back(file);
      }
    }
    std::ranges::sort(found.files);
    found.files.erase(std::ranges::unique(found.files).begin(), found.files.end());
    if (!found.files.empty()) splits.push_back(std::move(found));
  }
  return splits;
}

}  // namespace

std::vector<SplitFiles> splits_of_shards(std::span<const std::string> files) {
  const std::string number = "[0-9][0-9][0-9][0-9][0-9]";
  const FilePattern shard("data/*-" + number + "-of-" + number + "*.*");
  std::map<std::string, std::vector<std::string>> shards;
  for (const std::string& file : files) {
    if (!shard.matches(file)) continue;
    const std::string name = Path(file).filename();
    shards[name.substr(0, name.rfind('-', name.rfind("-of-") - 1))].push_back(file);
  }
  std::vector<SplitFiles> splits;
  for (const UsualSplit& usual : usual_splits) {
    if (auto node = shards.extract(usual.split)) splits.push_back({usual.split, node.mapped()});
  }
  for (const auto& [split, its_files] : shards) splits.push_back({split, its_files});
  return splits;
}

std::vector<SplitFiles> splits_by_name(std::span<const std::string> files) {
  std::vector<SplitFiles> splits = splits_of_shards(files);
  if (splits.empty()) splits = splits_by_word(files, /*in_folders=*/true);
  if (splits.empty()) splits = splits_by_word(files, /*in_folders=*/false);
  return splits;
}

}  // namespace weft::sources
