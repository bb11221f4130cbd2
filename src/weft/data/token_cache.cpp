#include "weft/data/token_cache.h"

#include <fcntl.h>
#include <fstream>
#include <sys/stat.h>
#include <unistd.h>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/data/local_cache.h"
#include "weft/weights/digest.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

constexpr int64_t checksum_block_bytes = 1 << 20;
constexpr size_t checksum_length = 16;
/// Some file systems round timestamps to the second, so a file that has just changed could change
/// again without getting a new timestamp.
constexpr time_t seconds_to_settle = 2;

std::string checksum_of(const Path& path, const std::string& name) {
  const log::Activity activity("taking the checksum of " + name);
  const InputFile file(path);
  Digest digest;
  std::vector<char> block;
  for (int64_t begin = 0, size = file.size(); begin < size; begin += checksum_block_bytes) {
    block.resize(std::min(checksum_block_bytes, size - begin));
    file.read(begin, block);
    digest.add(std::span<const char>(block));
  }
  return digest.text();
}

}  // namespace

TokenCache::TokenCache(const std::string& cache_dir) : folder_(LocalCache(cache_dir).tokens()) {}

Path TokenCache::path_of(const Json& key, std::string_view extension) const {
  return folder_ / fmt::format("{}.{}", FileSum::of(to_bytes(key)).checksum, extension);
}

std::optional<std::string> TokenCache::fingerprint(const DataFile& file, bool may_read) const {
  if (!file.content_id.empty()) return file.content_id;
  const Path path = file.fetch();
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  // A rows file's timestamps change with each use, so use its name, which is a content hash.
  if (LocalCache::is_rows_file(path))
    return fmt::format("{} {}", path.stem().string(), status.st_size);
  if (status.st_size <= checksum_block_bytes ||
      time(nullptr) - status.st_ctime <= seconds_to_settle) {
    return checksum_of(path, file.name);
  }
  const Json state = {
      fs::canonical(path).string(), status.st_ino,   status.st_size,        status.st_mtime,
      status.st_mtim.tv_nsec,       status.st_ctime, status.st_ctim.tv_nsec};
  if (!may_read) return to_bytes(state);
  const Path memo = path_of(state, "checksum");
  if (std::string known; std::ifstream(memo) >> known && known.size() == checksum_length) {
    utimensat(AT_FDCWD, memo.c_str(), nullptr, 0);
    return known;
  }
  std::string checksum = checksum_of(path, file.name);
  try {
    make_folders(folder_);
    write_file(memo, checksum);
  } catch (const std::runtime_error&) {
    return checksum;  // The next run reads the file again.
  }
  return checksum;
}

std::shared_ptr<const TokenFile> TokenCache::find(const Json& key) const {
  const Path path = path_of(key, "tokens");
  LocalCache::hold(path);
  if (access(path.c_str(), R_OK) != 0) return nullptr;
  auto file = TokenFile::open(path);
  if (!file) log::warn("{} is damaged, so the data are tokenized again.", path.string());
  return file;
}

Path TokenCache::writable_folder() const {
  std::error_code error;
  fs::create_directories(folder_, error);
  if (!error && access(folder_.c_str(), W_OK) == 0) return folder_;
  log::warn(
      "cannot write to {} ({}), so the tokens are not kept for the next run.\n"
      "--cache_dir chooses another folder.",
      folder_.string(), error ? error.message() : system_error_text());
  const Path temporary = fs::temp_directory_path(error);
  return error ? Path("/tmp") : temporary;
}

std::shared_ptr<const TokenFile> TokenCache::keep(const Path& finished, const Json& key,
                                                  bool replace) const {
  if (!key.is_null() && finished.parent_path() == folder_) {
    const Path path = path_of(key, "tokens");
    LocalCache::hold(finished);
    // link() never replaces a file. On a shared disk, another host may be reading an existing one.
    if (!replace) std::ignore = link(finished.c_str(), path.c_str());
    LocalCache::hold(path);
    auto file = replace ? nullptr : TokenFile::open(path);
    if (!file && rename(finished.c_str(), path.c_str()) == 0) file = TokenFile::open(path);
    if (file) return file;
  }
  auto file = TokenFile::open(finished);
  if (file) return file;
  fail("the tokens in {} did not read back as written.\nChoose another --cache_dir.",
       finished.parent_path().string());
}

}  // namespace weft
