#include "weft/data/local_cache.h"

#include <algorithm>
#include <ctime>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

namespace weft {
namespace {

constexpr time_t seconds_until_abandoned = time_t{24} * 3600;

struct CachedFile {
  Path path;
  int64_t bytes;
  std::pair<time_t, int64_t> last_used;
};

bool has_name_like(const Path& path, const char* pattern) {
  return fnmatch(pattern, path.filename().c_str(), FNM_EXTMATCH) == 0;
}

bool remove_unless_held(const Path& path) {
  const int descriptor = open(path.c_str(), O_RDWR | O_CLOEXEC);  // NFS needs O_RDWR for LOCK_EX
  if (descriptor < 0) return false;
  const bool is_removed = flock(descriptor, LOCK_EX | LOCK_NB) == 0 && unlink(path.c_str()) == 0;
  close(descriptor);
  return is_removed;
}

}  // namespace

LocalCache::LocalCache(const std::string& cache_dir)
    : tokens_((cache_dir.empty() ? user_cache_folder() : Path(cache_dir)) / "weft" / "tokens"),
      rows_((cache_dir.empty() ? user_cache_folder() / "weft" : Path(cache_dir)) / "rows") {}

bool LocalCache::is_rows_file(const Path& path) {
  return path.parent_path().filename() == "rows" && path.stem().string().size() == 21 &&
         has_name_like(path, "rows-+([0-9a-f]).jsonl");
}

void LocalCache::hold(const Path& file) {
  const int descriptor = open(file.c_str(), O_RDONLY | O_CLOEXEC);  // stays open, with its lock
  if (descriptor < 0) return;
  flock(descriptor, LOCK_SH);
  futimens(descriptor, nullptr);
}

LocalCache::Trimmed LocalCache::trim(int64_t limit) const {
  Trimmed result;
  std::vector<CachedFile> files;
  for (const Path& folder : {tokens_, rows_}) {
    for (const std::string& name : names_in(folder)) {
      const Path path = folder / name;
      struct stat status{};
      if (lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
      if (has_name_like(path, folder == rows_ ? ".rows-*.tmp" : ".*.tmp")) {
        // A temporary file, perhaps left by a killed run.
        if (std::time(nullptr) - status.st_mtime > seconds_until_abandoned &&
            remove_unless_held(path))
          result.removed_bytes += status.st_size;
      } else if (folder == rows_ ? is_rows_file(path)
                                 : has_name_like(path, "+([0-9a-f]).@(tokens|checksum)")) {
        files.push_back({path, status.st_size, {status.st_mtime, status.st_mtim.tv_nsec}});
        result.kept_bytes += status.st_size;
      }
    }
  }
  std::ranges::sort(files, {}, &CachedFile::last_used);
  for (const CachedFile& file : files) {
    if (result.kept_bytes <= limit) break;
    if (!remove_unless_held(file.path)) continue;
    result.kept_bytes -= file.bytes;
    result.removed_bytes += file.bytes;
  }
  return result;
}

}  // namespace weft
