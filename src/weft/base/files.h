#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

using Path = std::filesystem::path;

/// A file open for reading at any offset, from any thread.
class InputFile {
 public:
  /// Throws an InputError that names the file if it cannot be read.
  explicit InputFile(Path path);
  ~InputFile();
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  const Path& path() const { return path_; }
  int64_t size() const;

  /// Fills `bytes`; a file that ends too early is an InputError.
  void read(int64_t offset, std::span<char> bytes) const;

  /// Reads up to the end; works on pipes too.
  std::string read_rest() const;

 private:
  Path path_;
  int descriptor_;
};

std::string read_file(const Path& path);

/// A file that appears complete or not at all. It is written under a unique temporary name;
/// `commit` syncs and renames it, and without a commit the destructor removes it.
class AtomicFile {
 public:
  /// `direct` is for large files. It bypasses the page cache where the file system allows: filling
  /// the cache would take a core from training and evict the memory-mapped tokens.
  enum class Mode { cached, direct };

  explicit AtomicFile(Path path, Mode mode = Mode::cached);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void write(std::string_view bytes);
  void commit();

 private:
  void put(std::string_view bytes);
  void flush();
  void set_direct(bool is_direct);

  Path path_;
  Path temporary_;
  std::shared_ptr<char> buffer_;  // Only with Mode::direct.
  size_t buffered_ = 0;
  int64_t written_ = 0;
  int descriptor_;
  bool is_direct_ = false;
};

void write_file(const Path& path, std::string_view bytes);

/// Like AtomicFile, for a folder: it is filled under a hidden name, and removed unless committed.
class StagedFolder {
 public:
  explicit StagedFolder(const Path& beside);
  ~StagedFolder();
  StagedFolder(const StagedFolder&) = delete;
  StagedFolder& operator=(const StagedFolder&) = delete;

  const Path& path() const { return path_; }
  void commit(const Path& name) const;

 private:
  Path path_;
};

/// Writes at `offset` and advances it. On failure, returns false with `errno` set.
[[nodiscard]] bool write_all(int descriptor, std::span<const char> bytes, int64_t& offset);

/// Throws with `errno`'s text and a remedy. `make_folders` and `move_path` fail the same way.
[[noreturn]] void cannot_write(const Path& path);
void make_folders(const Path& folder);
void move_path(const Path& from, const Path& to);

/// Whether `path` is `folder` or is inside it, after resolving symlinks.
bool is_within(const Path& path, const Path& folder);

/// The names of the folder's entries, sorted. Empty if the folder cannot be listed.
std::vector<std::string> names_in(const Path& folder);

/// Replaces a leading ~ by the home folder, as a shell would.
std::string expand_home(const std::string& path);

/// $XDG_CACHE_HOME, or ~/.cache.
Path user_cache_folder();

/// A hidden name beside `path` that no other process, on any host, will choose.
Path temporary_beside(const Path& path);

/// The room left on the folder's disk; very large if that is not known.
int64_t free_bytes_in(const Path& folder);

/// Makes the folder's entries survive a power cut.
void sync_folder(const Path& folder);

}  // namespace weft
