#include "weft/data/sources/file_patterns.h"

#include <algorithm>
#include <array>
#include <fnmatch.h>
#include <ranges>

#include "weft/base/error.h"
#include "weft/data/sources/own_files.h"

namespace weft::sources {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view any_folders = "**";

constexpr std::array<std::string_view, 7> files_about_data{
    "README.md",         "config.json",    "dataset_info.json", "dataset_infos.json",
    "dataset_dict.json", "dummy_data.zip", "state.json"};

bool part_matches(const std::string& part, const std::string& name, bool is_folder) {
  if (part == name) return true;
  const bool is_special = is_folder ? name.starts_with("__") && !part.starts_with("__")
                                    : std::ranges::count(files_about_data, name) > 0;
  return !is_special && fnmatch(part.c_str(), name.c_str(), FNM_PERIOD | FNM_NOESCAPE) == 0;
}

}  // namespace

bool has_wildcards(std::string_view text) { return text.find_first_of("*?[") != text.npos; }

std::vector<std::string> split_path(std::string_view path) {
  std::vector<std::string> parts;
  for (const auto part : std::views::split(path, '/')) {
    const std::string_view name(part.begin(), part.end());
    if (!name.empty() && name != ".") parts.emplace_back(name);
  }
  return parts;
}

FilePattern::FilePattern(std::string_view pattern) {
  for (const std::string& part : split_path(pattern)) {
    // **.csv is commonly written for **/*.csv.
    const bool is_joined = part.starts_with(any_folders) && part != any_folders;
    if (is_joined) parts_.emplace_back(any_folders);
    parts_.push_back(part.substr(is_joined ? 1 : 0));
  }
  if (!parts_.empty() && parts_.back() == any_folders) parts_.emplace_back("*");
}

void FilePattern::skip_empty_runs(Places& places) const {
  for (size_t index = 0; index < parts_.size(); ++index) {
    if (places[index] && parts_[index] == any_folders) places[index + 1] = true;
  }
}

FilePattern::Places FilePattern::start() const {
  Places places(parts_.size() + 1);
  places[0] = true;
  skip_empty_runs(places);
  return places;
}

FilePattern::Places FilePattern::advance(const Places& places, const std::string& name,
                                         bool is_folder) const {
  Places next(places.size());
  for (size_t index = 0; index < parts_.size(); ++index) {
    const bool is_last = index + 1 == parts_.size();
    if (places[index] && is_folder != is_last && part_matches(parts_[index], name, is_folder)) {
      next[parts_[index] == any_folders ? index : index + 1] = true;
    }
  }
  skip_empty_runs(next);
  return next;
}

bool FilePattern::matches(std::string_view path) const {
  const std::vector<std::string> names = split_path(path);
  Places places = start();
  for (const std::string& name : names) places = advance(places, name, &name != &names.back());
  return places.back();
}

void FilePattern::walk(const Path& folder, const std::string& prefix, const Places& places,
                       std::vector<Path>& parents, std::vector<std::string>& found) const {
  std::error_code error;
  const Path real = fs::canonical(folder, error);
  if (std::ranges::count(parents, real) > 0) return;  // A symlink cycle.
  const fs::directory_iterator entries(folder, error);
  if (error) reject("cannot list the folder {}: {}.", folder.string(), error.message());
  parents.push_back(real);
  std::vector<std::string> names;
  for (const fs::directory_entry& entry : entries) names.push_back(entry.path().filename());
  const std::vector<std::string> all = names;
  remove_own_files(folder, names);
  for (const std::string& part : parts_) {
    const bool is_removed = std::ranges::count(all, part) > std::ranges::count(names, part);
    if (is_removed) names.push_back(part);
  }
  for (const std::string& name : names) {
    const bool is_folder = fs::is_directory(folder / name, error);
    const Places next = advance(places, name, is_folder);
    if (std::find(next.begin(), next.end(), true) == next.end()) continue;
    if (is_folder) {
      walk(folder / name, prefix + name + '/', next, parents, found);
    } else {
      found.push_back(prefix + name);
    }
  }
  parents.pop_back();
}

std::vector<std::string> FilePattern::find_in(const Path& folder) const {
  std::vector<Path> parents;
  std::vector<std::string> found;
  walk(folder, "", start(), parents, found);
  std::ranges::sort(found);
  return found;
}

}  // namespace weft::sources
