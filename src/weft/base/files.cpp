#include "weft/base/files.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <fcntl.h>
#include <pwd.h>
#include <random>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utility>

#include "weft/base/error.h"

namespace weft {
namespace {

constexpr size_t huge_page_bytes = size_t{2} << 20;
constexpr size_t direct_buffer_bytes = 4 * huge_page_bytes;

/// Uses huge pages, which the kernel passes to the disk with far less work.
std::shared_ptr<char> make_direct_buffer() {
  auto* memory = static_cast<char*>(std::aligned_alloc(huge_page_bytes, direct_buffer_bytes));
  if (memory == nullptr) throw std::bad_alloc();
  madvise(memory, direct_buffer_bytes, MADV_HUGEPAGE);
  return {memory, std::free};
}

[[noreturn]] void cannot_read(const Path& path) {
  reject("cannot read {}: {}. Check the path.", path.string(), system_error_text());
}

}  // namespace

bool write_all(int descriptor, std::span<const char> bytes, int64_t& offset) {
  while (!bytes.empty()) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(pwrite(descriptor, bytes.data(), bytes.size(), offset));
    if (count < 0) return false;
    bytes = bytes.subspan(count);
    offset += count;
  }
  return true;
}

void cannot_write(const Path& path) {
  const bool is_full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
  fail("cannot write {}: {}.\n{}", path.string(), system_error_text(),
       is_full ? "Make room on that disk, or raise the limit."
               : "Check that the folder is there, and may be written to.");
}

InputFile::InputFile(Path path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_ < 0) cannot_read(path_);
}

InputFile::~InputFile() { close(descriptor_); }

int64_t InputFile::size() const {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) cannot_read(path_);
  return status.st_size;
}

void InputFile::read(int64_t offset, std::span<char> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(pread(descriptor_, bytes.data(), bytes.size(), offset));
    if (count < 0) cannot_read(path_);
    if (count == 0) reject("{} ends early, at byte {}. Copy it again.", path_.string(), offset);
    bytes = bytes.subspan(count);
    offset += count;
  }
}

std::string InputFile::read_rest() const {
  std::string bytes;
  std::array<char, 1 << 16> block;
  while (true) {
    const ssize_t count = TEMP_FAILURE_RETRY(::read(descriptor_, block.data(), block.size()));
    if (count < 0) cannot_read(path_);
    if (count == 0) return bytes;
    bytes.append(block.data(), count);
  }
}

std::string read_file(const Path& path) { return InputFile(path).read_rest(); }

AtomicFile::AtomicFile(Path path, Mode mode)
    : path_(std::move(path)),
      temporary_(temporary_beside(path_)),
      buffer_(mode == Mode::direct ? make_direct_buffer() : nullptr),
      descriptor_(open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) cannot_write(path_);
  if (buffer_) set_direct(true);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  unlink(temporary_.c_str());
}

void AtomicFile::set_direct(bool is_direct) {
  is_direct_ = fcntl(descriptor_, F_SETFL, is_direct ? O_DIRECT : 0) == 0 && is_direct;
}

void AtomicFile::put(std::string_view bytes) {
  const int64_t start = written_;
  while (!write_all(descriptor_, bytes.substr(written_ - start), written_)) {
    if (errno != EINVAL || !is_direct_) cannot_write(path_);
    set_direct(false);  // The file system needs another alignment, or a write was short.
  }
}

void AtomicFile::flush() { put({buffer_.get(), std::exchange(buffered_, 0)}); }

void AtomicFile::write(std::string_view bytes) {
  if (!buffer_) return put(bytes);
  while (!bytes.empty()) {
    const size_t count = bytes.copy(buffer_.get() + buffered_, direct_buffer_bytes - buffered_);
    bytes.remove_prefix(count);
    buffered_ += count;
    if (buffered_ == direct_buffer_bytes) flush();
  }
}

void AtomicFile::commit() {
  if (is_direct_) set_direct(false);  // The tail is not a whole number of blocks.
  flush();
  if (fsync(descriptor_) != 0 || close(std::exchange(descriptor_, -1)) != 0 ||
      rename(temporary_.c_str(), path_.c_str()) != 0) {
    cannot_write(path_);
  }
  sync_folder(path_.parent_path());
}

void write_file(const Path& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

std::vector<std::string> names_in(const Path& folder) {
  std::error_code ignored;
  std::vector<std::string> names;
  for (const auto& item : std::filesystem::directory_iterator(folder, ignored)) {
    names.push_back(item.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

void make_folders(const Path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  errno = error.value();
  if (error) cannot_write(folder);
}

void move_path(const Path& from, const Path& to) {
  if (rename(from.c_str(), to.c_str()) != 0) cannot_write(to);
}

bool is_within(const Path& path, const Path& folder) {
  std::error_code ignored;
  for (Path each = std::filesystem::weakly_canonical(std::filesystem::absolute(path), ignored);
       each.has_relative_path(); each = each.parent_path()) {
    if (std::filesystem::equivalent(each, folder, ignored)) return true;
  }
  return false;
}

std::string expand_home(const std::string& path) {
  if (path != "~" && !path.starts_with("~/")) return path;
  const char* home = std::getenv("HOME");
  if (home == nullptr || *home == '\0') {
    const passwd* user = getpwuid(getuid());
    home = user != nullptr ? user->pw_dir : "~";
  }
  return home + path.substr(1);
}

Path user_cache_folder() {
  const char* folder = std::getenv("XDG_CACHE_HOME");
  return expand_home(folder != nullptr && *folder != '\0' ? folder : "~/.cache");
}

Path temporary_beside(const Path& path) {
  std::random_device random;
  return path.parent_path() /
         fmt::format(".{}.{:08x}{:08x}.tmp", path.filename().string(), random(), random());
}

StagedFolder::StagedFolder(const Path& beside) : path_(temporary_beside(beside)) {
  make_folders(path_);
}

StagedFolder::~StagedFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

void StagedFolder::commit(const Path& name) const {
  for (const auto& entry : std::filesystem::recursive_directory_iterator(path_)) {
    if (entry.is_directory()) sync_folder(entry.path());
  }
  move_path(path_, name);
  sync_folder(name.parent_path());
}

int64_t free_bytes_in(const Path& folder) {
  std::error_code unknown;
  const std::filesystem::space_info space = std::filesystem::space(folder, unknown);
  // Some file systems that lie over object stores have no size.
  return unknown || space.capacity == 0 ? INT64_MAX : static_cast<int64_t>(space.available);
}

void sync_folder(const Path& folder) {
  const int descriptor = open(folder.empty() ? "." : folder.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);  // Some network file systems cannot sync a folder, and need not.
  close(descriptor);
}

}  // namespace weft
