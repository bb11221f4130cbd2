#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "weft/base/files.h"

namespace weft::sources {

bool has_wildcards(std::string_view text);

std::vector<std::string> split_path(std::string_view path);

/// A shell glob for relative paths, in which `**` matches any number of folders. As in the
/// `datasets` library, it skips hidden files and folders, folders such as __MACOSX, and files such
/// as README.md, unless the pattern names them explicitly.
class FilePattern {
 public:
  explicit FilePattern(std::string_view pattern);

  bool matches(std::string_view path) const;

  /// The matching paths under `folder`, relative to it and sorted. Follows symlinks. The files of
  /// runs, models and caches match only if the pattern names them explicitly.
  std::vector<std::string> find_in(const Path& folder) const;

 private:
  /// The matcher's state: for each part of the pattern, and its end, whether the path so far can
  /// reach it.
  using Places = std::vector<bool>;

  Places start() const;
  Places advance(const Places& places, const std::string& name, bool is_folder) const;
  void skip_empty_runs(Places& places) const;
  void walk(const Path& folder, const std::string& prefix, const Places& places,
            std::vector<Path>& parents, std::vector<std::string>& found) const;

  std::vector<std::string> parts_;
};

}  // namespace weft::sources
