#include "weft/weights/weight_file.h"

#include <algorithm>
#include <tuple>

#include "weft/base/format.h"
#include "weft/base/json.h"

namespace weft {
namespace {

constexpr int64_t buffer_bytes = 4096;
constexpr int64_t longest_text = 1 << 20;

[[noreturn]] void ends_early(const InputFile& file, int64_t position) {
  damaged(file.path(), "the file is cut short or damaged: the value at byte {} of {} is incomplete",
          format_count(position), format_count(file.size()));
}

}  // namespace

void reject_as_damaged(const Path& path, const std::string& cause) {
  // In the Hub's cache, a deleted symlink would just be recreated, so name its target.
  std::error_code error;
  const Path target = std::filesystem::canonical(path, error);
  const bool is_link = !error && std::filesystem::is_symlink(path, error);
  const std::string culprit = is_link ? target.string() : "the file";
  reject("{}: {}.\nDelete {}, and download or copy it again.", path.string(), cause, culprit);
}

std::string start_of(const InputFile& file, int64_t count) {
  std::string start(std::min(file.size(), count), '\0');
  file.read(0, start);
  return start;
}

void refuse_lfs_pointer(const InputFile& file) {
  constexpr std::string_view pointer = "version https://git-lfs";
  if (start_of(file, pointer.size()) != pointer) return;
  reject("{} is a Git LFS pointer, not the weights.\nRun `git lfs pull` in its folder.",
         file.path().string());
}

void check_name(const Path& path, const std::string& name) {
  try {
    std::ignore = Json(name).dump();
  } catch (const Json::type_error&) {
    damaged(path, "the name {} is not UTF-8", excerpt(name));
  }
}

FileCursor::FileCursor(const InputFile& file, Range part) : file_(file), rest_(part) {
  if (part.begin < 0 || part.end < part.begin || part.end > file.size()) {
    ends_early(file, part.begin);
  }
}

Range FileCursor::skip(int64_t count) {
  if (count < 0 || count > rest_.size()) ends_early(file_, position());
  rest_.begin += count;
  return {rest_.begin - count, rest_.begin};
}

uint8_t FileCursor::byte() {
  const int64_t place = skip(1).begin;
  if (place >= buffer_start_ + std::ssize(buffer_)) {
    buffer_start_ = place;
    buffer_.resize(std::min(buffer_bytes, rest_.end - place));
    file_.read(place, buffer_);
  }
  return buffer_[place - buffer_start_];
}

uint64_t FileCursor::little_endian(int bytes) {
  uint64_t value = 0;
  for (int index = 0; index < bytes; ++index) value |= uint64_t{byte()} << (8 * index);
  return value;
}

uint64_t FileCursor::big_endian(int bytes) {
  uint64_t value = 0;
  for (int index = 0; index < bytes; ++index) value = value << 8 | byte();
  return value;
}

std::string FileCursor::text(int64_t count) {
  if (count < 0 || count > longest_text) {
    damaged(path(), "the name at byte {} claims a length of {}", format_count(position()), count);
  }
  std::string bytes(count, '\0');
  for (char& each : bytes) each = static_cast<char>(byte());
  return bytes;
}

}  // namespace weft
