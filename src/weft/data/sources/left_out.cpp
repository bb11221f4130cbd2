#include "weft/data/sources/left_out.h"

#include <map>
#include <set>

#include <fmt/ranges.h>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/data/sources/file_kind.h"
#include "weft/data/sources/other_formats.h"
#include "weft/settings/setting_info.h"

namespace weft::sources {
namespace {

std::string without_extensions(const std::string& file) {
  return file.substr(0, file.find('.', file.rfind('/') + 1));
}

/// A shell-quoted glob for all files in the folder that have the same extension as `file`.
std::string glob_for(const Repository& repository, const std::string& file) {
  const std::string name = Path(file).filename();
  const size_t extension = std::min(lower_case(name).rfind(extension_of(name)), name.size());
  return shell_word(Path(repository.name) / "**" / ("*" + name.substr(extension)));
}

}  // namespace

std::string listed(const Names& names, size_t most) {
  if (names.size() <= most) return fmt::format("{}", fmt::join(names, ", "));
  return fmt::format("{} and {} more", fmt::join(names.begin(), names.begin() + most, ", "),
                     format_count(names.size() - most));
}

bool is_note(const std::string& file) {
  const std::string stem = lower_case(Path(without_extensions(file)).filename().string());
  return (kind_by_name(file) == FileKind::text || is_document(file)) &&
         is_among(stem, "readme license licence copying notice notes changelog requirements");
}

void warn_of_left_out(const Repository& repository, const Names& files, std::string_view why) {
  if (!files.empty()) log::warn("{}: leaving out {}: {}.", repository.name, listed(files, 5), why);
}

Names of_main_formats(const Repository& repository, const Names& files) {
  const auto kind_of = [](const std::string& file) {
    return kind_by_name(file).value_or(FileKind::json);
  };
  std::map<FileKind, int> counts;
  for (const std::string& file : files) ++counts[kind_of(file)];
  if (counts.empty()) return {};
  const FileKind commonest =
      std::ranges::max_element(counts, {}, [](const auto& each) { return each.second; })->first;
  const FileKind last_taken = std::max(counts.begin()->first, FileKind::tsv);
  Names taken = files;
  std::erase_if(taken, [&](const std::string& file) {
    return repository.is_hub ? kind_of(file) != commonest : kind_of(file) > last_taken;
  });
  return taken;
}

void refuse_other_formats(const Repository& repository, const Names& taken, const Names& others) {
  // Next to structured data, documents are assumed to describe the data.
  const bool is_text = kind_by_name(taken.front()) == FileKind::text;
  std::set<std::string> stems;
  for (const std::string& file : taken) stems.insert(without_extensions(file));
  Names lost;
  for (const std::string& file : others) {
    const bool may_be_data = kind_by_name(file) || (is_text && is_document(file));
    const bool is_converted =
        kind_by_name(file) != FileKind::text && stems.contains(without_extensions(file));
    if (may_be_data && !is_note(file) && !is_converted) lost.push_back(file);
  }
  if (lost.empty()) return;
  reject(
      "{} has {}, and also {} in another format, which would be left out.\n"
      "Name the files to read by globs. {} takes only those of the first kind.",
      repository.name, listed(taken, 1), listed(lost, 3), glob_for(repository, taken.front()));
}

void refuse_partial_splits(const Repository& repository, const std::string& example,
                           const Names& unsplit) {
  reject(
      "{} has {}, whose name indicates a split, and {}, which would be left out.\n"
      "Name the files to read, or put each split in a folder, such as train/ and test/. {} takes "
      "all of them.",
      repository.name, example, listed(unsplit, 3), glob_for(repository, unsplit.front()));
}

}  // namespace weft::sources
