#include "weft/settings/dialects/sources.h"

#include "weft/base/error.h"
#include "weft/base/format.h"

namespace weft::dialects {

std::string take_split(Translation& job, Section& source, std::string_view key) {
  const std::optional<Entry> entry = source.take(key);
  if (!entry) return "";
  std::string split = job.text_of(*entry);
  try {
    SplitSlice::parse(split);
    return split;
  } catch (const InputError& expected) {
    job.refuse(*entry, fmt::format("weft expects {}", expected.what()));
    return "";
  }
}

std::vector<Source> take_load_dataset_arguments(Translation& job, const Entry& item,
                                                Section& source, const SourceOptions& options,
                                                std::string_view path_key) {
  Source found{source.text(path_key), options};
  found.options.config = source.text("name");
  if (const std::string split = take_split(job, source, "split"); !split.empty())
    found.options.split = split;
  Names& files = found.options.files;
  if (const auto by_split = source.peek("data_files"); by_split && by_split->value.is_object()) {
    const std::string split = SplitSlice::parse(found.options.split).name;
    files = source.section("data_files").list(split.empty() ? "train" : split);
    if (files.empty()) job.refuse(*by_split, "it names no files for the split");
    found.options.split.erase(0, split.size());
  } else {
    files = source.list("data_files");
  }
  if (const std::string folder = source.text("data_dir"); !folder.empty()) {
    for (std::string& file : files) file = Path(folder) / file;
    if (files.empty()) files = {Path(folder) / "**"};
  }
  const std::string revision = source.text("revision");
  std::error_code ignored;
  const bool is_local = std::filesystem::exists(found.name, ignored);
  if (!revision.empty() && !is_local) found.name += '@' + revision;
  if (found.name.empty()) {
    job.add_problem(item, fmt::format("{} has no {}.", item.where, path_key));
    return {};
  }
  // These name a file format, and the files are local.
  if (is_local || files.empty() ||
      !is_among(found.name, "json jsonl csv tsv parquet arrow text txt"))
    return {found};
  if (files.size() > 1 && found.options.selects_rows())
    job.add_problem(
        item, fmt::format("{} selects rows across several files.\nName their folder as the {}.",
                          item.where, path_key));
  std::vector<Source> sources;
  for (const std::string& file : std::exchange(files, {})) sources.push_back({file, found.options});
  return sources;
}

void set_sources(Translation& job, const std::string& key, const std::vector<Source>& sources,
                 const Entry& from) {
  if (sources.empty()) return;
  Json names;
  Json options;
  for (Source source : sources) {
    if (source.options.config == "default") source.options.config.clear();
    if (key == "dataset" && source.options.split == "train") source.options.split.clear();
    names.push_back(source.name);
    options.push_back(source.options.to_json());
  }
  job.set(key, names, from);
  if (!std::ranges::all_of(options, &Json::empty)) job.set(key + "_options", options, from);
}

}  // namespace weft::dialects
