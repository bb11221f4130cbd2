#include "weft/job/found_sources.h"

#include <set>

#include <fmt/ranges.h>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/data/source_rows.h"

namespace weft {
namespace {

/// Identifies a file, whichever path or link names it.
std::string id_of(const DataFile& file) {
  std::error_code ignored;
  return file.content_id.empty() ? std::filesystem::weakly_canonical(file.name, ignored).string()
                                 : file.content_id;
}

/// Without the files of which only some rows are read: the user has split those on purpose.
std::set<std::string> file_ids(std::span<const FoundSource> sources) {
  std::set<std::string> ids;
  for (const FoundSource& each : sources) {
    if (each.is_partial) continue;
    for (const DataFile& file : each.source.files) ids.insert(id_of(file));
  }
  return ids;
}

FoundSource find_one(std::string& name, const SourceOptions& options, const std::string& config,
                     const Names& splits) {
  const SplitSlice own = SplitSlice::parse(options.split);
  DataSource source = find_source({name, options.config.empty() ? config : options.config,
                                   own.name.empty() ? splits : Names{own.name}, options.files});
  // `datasets` calls the rows of a plain file its train split.
  if (source.split.empty() && !own.name.empty() && own.name != "train") {
    reject(
        "{} has no splits, so it has none named {}.\nName that split's files, or leave out the "
        "split.",
        name, excerpt(own.name));
  }
  Names details;
  if (!source.config.empty() && source.config != "default") details.push_back(source.config);
  if (!source.split.empty()) details.push_back("split " + source.split);
  if (source.files.size() > 1) details.push_back(counted(std::ssize(source.files), "file"));
  if (!own.is_whole()) details.push_back("rows " + options.split.substr(own.name.size()));
  if (options.sample) details.push_back(fmt::format("a sample of {}", *options.sample));
  std::string shown = source.is_hub ? source.pinned.substr(0, source.pinned.find(':')) : name;
  if (!details.empty()) shown += fmt::format(" ({})", fmt::join(details, ", "));
  name = source.pinned;
  apply_options(options, source);
  return {shown, std::move(source), !own.name.empty(), options.selects_rows()};
}

}  // namespace

std::vector<FoundSource> find_sources(Names& names, const OptionsOfSources& options,
                                      const std::string& config, const Names& splits) {
  std::vector<FoundSource> found;
  found.reserve(names.size());
  for (std::string& name : names)
    found.push_back(
        find_one(name, options.empty() ? SourceOptions() : options[found.size() % options.size()],
                 config, splits));
  return found;
}

std::string list_names(std::span<const FoundSource> sources) {
  Names names;
  for (const FoundSource& each : sources) names.push_back(each.name);
  if (names.size() <= 3) return fmt::format("{}", fmt::join(names, ", "));
  return fmt::format("{} and {} more", names.front(), names.size() - 1);
}

void require_splits(std::span<const FoundSource> found, std::string_view key) {
  const auto has_splits = [](const FoundSource& each) { return !each.source.split.empty(); };
  if (std::ranges::any_of(found, has_splits)) return;
  reject("{} is given, and {} has no splits.\nName that split's files, or leave out --{}.", key,
         list_names(found), key);
}

Names remove_evaluated_files(std::vector<FoundSource>& trained,
                             std::span<const FoundSource> evaluated) {
  const std::set<std::string> ids = file_ids(evaluated);
  Names removed;
  if (file_ids(trained) == ids) return removed;
  for (FoundSource& each : trained) {
    std::erase_if(each.source.files, [&](const DataFile& file) {
      if (ids.contains(id_of(file))) removed.push_back(file.name);
      return ids.contains(id_of(file));
    });
    if (!each.source.files.empty()) continue;
    reject(
        "all of {} is also among the data to evaluate on.\nUse separate files for training and "
        "evaluation, or use --eval_split.",
        each.name);
  }
  return removed;
}

}  // namespace weft
