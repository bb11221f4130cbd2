#include "weft/data/sources/repository.h"

#include <algorithm>
#include <map>
#include <set>

#include <fmt/ranges.h>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/data/sources/data_card.h"
#include "weft/data/sources/file_kind.h"
#include "weft/data/sources/file_patterns.h"
#include "weft/data/sources/left_out.h"
#include "weft/data/sources/split_names.h"

namespace weft::sources {
namespace {

using Names = std::vector<std::string>;

bool has_file(const Repository& repository, const std::string& file) {
  return std::ranges::binary_search(repository.files, file);
}

/// The Hub's own conversion to Parquet has no README.md, and only CONFIG/SPLIT/0000.parquet.
std::vector<DataConfig> configs_of_conversion(const Repository& repository) {
  const FilePattern shard("*/*/[0-9][0-9][0-9][0-9].parquet");
  std::map<std::string, std::set<std::string>> splits;
  for (const std::string& file : repository.files) {
    if (file.starts_with('.')) continue;
    if (!shard.matches(file)) return {};
    const Names parts = split_path(file);
    splits[parts[0]].insert(parts[1]);
  }
  std::vector<DataConfig> configs;
  for (const auto& [name, its_splits] : splits) {
    DataConfig& config = configs.emplace_back(DataConfig{.name = name, .folder = name});
    for (const std::string& split : its_splits) config.splits.push_back({split, {split + "/*"}});
  }
  return configs;
}

std::vector<DataConfig> find_configs(const Repository& repository) {
  std::vector<DataConfig> configs;
  if (has_file(repository, "README.md")) {
    const DataFile readme = repository.file("README.md");
    configs = read_data_configs(readme.fetch(), readme.name);
  }
  if (!configs.empty() || !repository.is_hub) return configs;
  const std::string script = split_path(repository.name).back() + ".py";
  if (has_file(repository, script)) {
    reject(
        "{0} is made by a script, {1}, which weft does not run.\n"
        "If the Hub has converted it to Parquet, name it {0}@refs/convert/parquet.",
        repository.name, script);
  }
  configs = configs_of_conversion(repository);
  if (configs.empty()) configs.push_back({.name = "default"});
  return configs;
}

DataConfig select_config(const Repository& repository, const std::vector<DataConfig>& configs,
                         const std::string& wanted) {
  Names names;
  std::vector<const DataConfig*> fitting;
  for (const DataConfig& config : configs) {
    names.push_back(config.name);
    const bool is_default = configs.size() == 1 || config.is_default || config.name == "default";
    if (wanted.empty() ? is_default : config.name == wanted) fitting.push_back(&config);
  }
  if (fitting.size() == 1) return *fitting.front();
  constexpr size_t most_shown = 100;
  if (wanted.empty()) {
    reject("{} has several configs: {}.\nChoose one, such as --dataset_config {}.", repository.name,
           listed(names, most_shown), shell_word(names.front()));
  }
  if (!fitting.empty())
    reject("{} declares the config {} twice.", repository.name, excerpt(wanted));
  reject("{} has no config {}. It has {}.\nThe nearest is {}.", repository.name, excerpt(wanted),
         listed(names, most_shown), *nearest(wanted, names));
}

/// In pattern order, without duplicates. A file that a pattern names literally may have any
/// extension.
Names data_files(const Repository& repository, const std::string& folder, const Names& patterns) {
  Names files;
  std::set<std::string_view> seen;
  for (const std::string& text : patterns) {
    const FilePattern pattern(fmt::format("{}/{}", folder, text));
    bool matches_any = false;
    for (const std::string& file : repository.files) {
      if ((has_wildcards(text) && !kind_by_name(file)) || !pattern.matches(file)) continue;
      matches_any = true;
      if (seen.insert(file).second) files.push_back(file);
    }
    if (!matches_any && !has_wildcards(text)) {
      reject("{} has no file {}, which its README.md names.", repository.name, excerpt(text));
    }
  }
  return files;
}

Names without(const Names& files, const Names& removed) {
  const std::set<std::string_view> gone(removed.begin(), removed.end());
  Names rest = files;
  std::erase_if(rest, [&](const std::string& file) { return gone.contains(file); });
  return rest;
}

Names files_of(const std::vector<SplitFiles>& splits) {
  Names files;
  for (const SplitFiles& split : splits) std::ranges::copy(split.files, std::back_inserter(files));
  return files;
}

/// Whether a split name appears in a file name only by chance, as in "strength training.txt" among
/// 50 other texts. The folder then has no splits.
bool is_split_name_by_chance(const std::vector<SplitFiles>& splits, const Names& unsplit) {
  const auto is_text = [](const std::string& file) { return kind_by_name(file) == FileKind::text; };
  return splits.size() == 1 && splits.front().split == "train" &&
         unsplit.size() > splits.front().files.size() &&
         std::ranges::all_of(splits.front().files, is_text) &&
         std::ranges::all_of(unsplit, is_text);
}

/// Finds the splits of a local folder, and checks that no data is left out. Files named like shards
/// need no such check.
std::vector<SplitFiles> checked_splits(const Repository& repository, const Names& files,
                                       const Names& wanted) {
  if (std::vector<SplitFiles> shards = splits_of_shards(files); !shards.empty()) return shards;
  const Names data = of_main_formats(repository, files);
  std::vector<SplitFiles> splits = splits_by_name(data);
  Names unsplit = splits.empty() ? Names() : without(data, files_of(splits));
  std::erase_if(unsplit, is_note);
  if (is_split_name_by_chance(splits, unsplit)) {
    splits.clear();
    unsplit.clear();
  }
  const auto is_wanted = [&](const SplitFiles& split) {
    return split.split != "train" && std::ranges::count(wanted, split.split) > 0;
  };
  if (std::ranges::any_of(splits, is_wanted)) return splits;
  if (!unsplit.empty()) refuse_partial_splits(repository, splits.front().files.front(), unsplit);
  refuse_other_formats(repository, data, without(repository.files, data));
  return splits;
}

Names select_by_name(DataSource& source, const Repository& repository, const DataConfig& config,
                     const Names& wanted) {
  std::string prefix;
  for (const std::string& part : split_path(config.folder)) prefix += part + '/';
  Names files = data_files(repository, config.folder, {"**"});
  if (files.empty()) return files;
  for (std::string& file : files) file.erase(0, prefix.size());

  std::vector<SplitFiles> splits =
      source.config.empty() ? checked_splits(repository, files, wanted) : splits_by_name(files);
  if (splits.empty() && !source.config.empty()) splits.push_back({"train", files});
  if (!splits.empty()) {
    Names names;
    for (const SplitFiles& split : splits) names.push_back(split.split);
    const Names unsplit = without(files, files_of(splits));
    files = splits[select_split(source, repository.name, names, wanted)].files;
    warn_of_left_out(repository, unsplit, "no split is in the name");
  }
  for (std::string& file : files) file.insert(0, prefix);
  return files;
}

Names select_by_pattern(DataSource& source, const Repository& repository, const DataConfig& config,
                        const Names& wanted) {
  Names names;
  for (const SplitPatterns& split : config.splits) names.push_back(split.split);
  const Names& patterns =
      config.splits[select_split(source, repository.name, names, wanted)].patterns;
  Names files = data_files(repository, config.folder, patterns);
  if (files.empty()) {
    reject("{} has no data file that matches {}, which its README.md gives for the split {}.",
           repository.name, listed(patterns, 5), source.split);
  }
  return files;
}

}  // namespace

size_t select_split(DataSource& source, const std::string& name, const Names& present,
                    const Names& wanted) {
  auto found = wanted.empty() ? present.begin() : present.end();
  for (const std::string& split : wanted) {
    if (found == present.end()) found = std::ranges::find(present, split);
  }
  if (found == present.end()) {
    reject(
        "{}{} has no split {}. It has {}.\nName one with --dataset_train_split or "
        "--dataset_test_split.",
        name, source.config.empty() || source.config == "default" ? "" : ":" + source.config,
        fmt::join(wanted, " or "), listed(present, 100));
  }
  source.split = *found;
  source.other_splits = present;
  std::erase(source.other_splits, source.split);
  return found - present.begin();
}

DataSource select_files(const Repository& repository, const std::string& config,
                        const Names& splits) {
  const std::vector<DataConfig> configs = find_configs(repository);
  const DataConfig chosen =
      configs.empty() ? DataConfig() : select_config(repository, configs, config);
  if (!chosen.options.empty()) {
    reject(
        "the README.md of {} sets {} for reading its files, which weft does not apply.\n"
        "Load it with datasets.load_dataset, and give weft the folder that save_to_disk writes.",
        repository.name, listed(chosen.options, 10));
  }
  if (chosen.sample_by == "line" || chosen.sample_by == "paragraph") {
    log::info("note: the README.md of {0} takes a row to be a {1}, as --sample_by {1} does.",
              repository.name, chosen.sample_by);
  }
  DataSource source{.config = chosen.name, .is_hub = repository.is_hub};
  const Names files = chosen.splits.empty() ? select_by_name(source, repository, chosen, splits)
                                            : select_by_pattern(source, repository, chosen, splits);
  if (files.empty()) {
    reject(
        "{} holds no data files.\n"
        "weft looks for .jsonl, .json, .csv, .tsv, .txt, .parquet and .arrow, also as .gz or "
        ".zst.{}",
        repository.name,
        repository.is_hub ? ""
                          : " Name other text files by a glob, such as " +
                                shell_word(Path(repository.name) / "**/*.md") + ".");
  }
  const Names taken = of_main_formats(repository, files);
  warn_of_left_out(repository, without(files, taken), "the data is in another format");
  for (const std::string& file : taken) source.files.push_back(repository.file(file));
  return source;
}

}  // namespace weft::sources
