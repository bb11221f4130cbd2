#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "weft/base/files.h"

namespace weft::sources {

bool has_wildcards(std::string_view text);

std::vector<std::string> split_path(std::string_view path);

/// A shell's pattern for relative paths, in which `**` stands for any number of folders. As in the
/// `datasets` library, it passes over hidden files and folders, folders such as __MACOSX, and
/// files such as README.md, unless it spells them out.
class FilePattern {
 public:
  explicit FilePattern(std::string_view pattern);

  bool matches(std::string_view path) const;

  /// The paths under `folder` that match, relative to it and sorted. Links are followed. The files
  /// of runs, models and caches count only if they are spelt out.
  std::vector<std::string> find_in(const Path& folder) const;

 private:
  /// For each part of the pattern, and for its end, whether the path so far can have led there.
  using Places = std::vector<bool>;

  Places start() const;
  Places advance(const Places& places, const std::string& name, bool is_folder) const;
  void skip_empty_runs(Places& places) const;
  void walk(const Path& folder, const std::string& prefix, const Places& places,
            std::vector<Path>& parents, std::vector<std::string>& found) const;

  std::vector<std::string> parts_;
};

}  // namespace weft::sources
