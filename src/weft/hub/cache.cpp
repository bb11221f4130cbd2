#include "weft/hub/cache.h"

#include <cerrno>
#include <chrono>
#include <fcntl.h>
#include <sys/file.h>
#include <thread>
#include <unistd.h>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/base/json.h"
#include "weft/base/log.h"
#include "weft/hub/partial_blob.h"

namespace weft {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

std::string folder_name(std::string repo, RepoKind kind) {
  if (const size_t slash = repo.find('/'); slash != std::string::npos) repo.replace(slash, 1, "--");
  return fmt::format("{}--{}", plural(kind), repo);
}

bool is_file(const Path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

void make_parent(const Path& path) {
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  if (error) {
    fail("cannot create {}: {}.\nSet HF_HOME to a folder that you can write to.",
         path.parent_path().string(), error.message());
  }
}

/// The same file lock that huggingface_hub takes. It only prevents a duplicate download, so if
/// locking fails or the holder stalls, the download proceeds without it.
class BlobLock {
 public:
  explicit BlobLock(const Path& path) {
    std::error_code ignored;
    fs::create_directories(path.parent_path(), ignored);
    descriptor_ = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0664);
  }
  ~BlobLock() {
    if (descriptor_ >= 0) close(descriptor_);
  }
  BlobLock(const BlobLock&) = delete;
  BlobLock& operator=(const BlobLock&) = delete;

  void acquire(const Path& blob, const std::string& file) const {
    constexpr auto longest_standstill = 60s;
    if (!is_taken()) return;
    log::info("waiting for another process, which is downloading {}", file);
    log::Activity activity(fmt::format("waiting for {}", file));
    int64_t last_bytes = 0;
    auto last_change = Clock::now();
    while (is_taken() && !is_file(blob) && Clock::now() - last_change < longest_standstill) {
      std::this_thread::sleep_for(100ms);
      int64_t bytes = 0;
      for (const Path& copy : partial_copies(blob)) bytes = std::max(bytes, size_or_zero(copy));
      if (std::exchange(last_bytes, bytes) == bytes) continue;
      last_change = Clock::now();
      activity.update(fmt::format("waiting for {}: {} so far", file, format_bytes(bytes)));
    }
  }

 private:
  bool is_taken() const {
    return flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  }

  int descriptor_;
};

/// Atomically replaces any existing link. Returns false if symlinks cannot be created.
bool make_link(const Path& blob, const Path& link) {
  const Path temporary = temporary_beside(link);
  std::error_code error;
  fs::create_symlink(blob.lexically_relative(link.parent_path()), temporary, error);
  if (!error) fs::rename(temporary, link);
  return !error;
}

/// Backup tools skip a folder that has this file; the signature is the standard's.
void mark_as_cache(const Path& folder) {
  const Path tag = folder / "CACHEDIR.TAG";
  if (is_file(tag) || access(folder.c_str(), W_OK) != 0) return;
  write_file(tag, "Signature: 8a477f597d28d172789f06886806bc55\n");
}

bool can_link_beside(const Path& path) {
  const Path trial = temporary_beside(path);
  return symlink(".", trial.c_str()) == 0 && unlink(trial.c_str()) == 0;
}

void make_copy(const Path& blob, const Path& copy) {
  const Path temporary = temporary_beside(copy);
  fs::copy_file(blob, temporary);
  fs::rename(temporary, copy);
}

}  // namespace

HubCache::HubCache(const HubSettings& settings, const std::string& repo, RepoKind kind)
    : folder_(fs::absolute(settings.cache) / folder_name(repo, kind)),
      locks_(folder_.parent_path() / ".locks" / folder_.filename()),
      symlinks_(settings.symlinks) {}

bool HubCache::has(const std::string& commit, const std::string& file) const {
  return is_file(snapshot(commit) / file);
}

std::optional<std::string> HubCache::commit_of(const std::string& revision) const {
  if (is_commit(revision)) return revision;
  const Path ref = folder_ / "refs" / revision;
  if (!is_file(ref)) return std::nullopt;
  std::string commit = read_file(ref);
  if (commit.ends_with('\n')) commit.pop_back();
  return is_commit(commit) ? std::optional(commit) : std::nullopt;
}

void HubCache::remember(const std::string& revision, const std::string& commit) const {
  if (commit_of(revision) == commit) return;
  const Path ref = folder_ / "refs" / revision;
  make_parent(ref);
  write_file(ref, commit);
}

bool HubCache::known_absent(const std::string& commit, const std::string& file) const {
  if (is_file(folder_ / ".no_exist" / commit / file)) return true;
  if (!is_file(tree(commit))) return false;
  try {
    const Json listing = read_json_object(tree(commit));
    return listing.contains("format_version") && listing["format_version"] == 1 &&
           listing.contains("files") && !listing["files"].contains(file);
  } catch (const InputError&) {
    return false;  // The Hub can be asked instead.
  }
}

void HubCache::remember_absent(const std::string& commit, const std::string& file) const {
  // The marker file only saves a request, and a read-only cache must work without it.
  const Path mark = folder_ / ".no_exist" / commit / file;
  std::error_code ignored;
  fs::create_directories(mark.parent_path(), ignored);
  const int descriptor = open(mark.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor >= 0) close(descriptor);
}

void HubCache::add(const std::string& commit, const std::string& file, const std::string& etag,
                   const std::function<void(PartialBlob&)>& download) const {
  const Path blob = folder_ / "blobs" / etag;
  const Path entry = snapshot(commit) / file;
  make_parent(blob);
  make_parent(entry);
  mark_as_cache(folder_.parent_path());
  const bool linked = symlinks_ && can_link_beside(entry);
  const auto arrived = [&] { return is_file(blob) || is_file(entry); };

  const BlobLock lock(locks_ / (etag + ".lock"));
  lock.acquire(blob, file);
  if (!arrived()) {
    try {
      PartialBlob partial(blob);
      download(partial);
      partial.commit(linked ? blob : entry);
    } catch (const std::runtime_error&) {
      // If the lock did not work, the process that finished first has removed our file.
      if (!arrived()) throw;
    }
  }
  if (is_file(entry)) return;
  if (!linked || !make_link(blob, entry)) make_copy(blob, entry);
}

}  // namespace weft
