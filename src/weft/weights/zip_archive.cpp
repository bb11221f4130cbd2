#include "weft/weights/zip_archive.h"

#include <algorithm>

#include "weft/base/format.h"

namespace weft {
namespace {

constexpr std::string_view record_signature = "PK\x03\x04";
constexpr std::string_view entry_signature = "PK\x01\x02";
constexpr std::string_view end_signature = "PK\x05\x06";
constexpr std::string_view locator64_signature = "PK\x06\x07";
constexpr std::string_view end64_signature = "PK\x06\x06";

int64_t number(FileCursor& cursor, int bytes) {
  return static_cast<int64_t>(cursor.little_endian(bytes));
}

bool takes(FileCursor& cursor, std::string_view signature) {
  return cursor.text(std::ssize(signature)) == signature;
}

void require_intact(bool holds, const Path& path) {
  if (holds) return;
  damaged(path, "the zip archive is cut short or damaged, or torch.save did not write it");
}

FileCursor cursor_at(const InputFile& file, int64_t start) { return {file, {start, file.size()}}; }

/// The end record gives the central directory's location. Only a comment can follow the end record.
FileCursor find_directory(const InputFile& file) {
  constexpr int64_t end_bytes = 22;
  constexpr int64_t locator_bytes = 20;
  std::string tail(std::min<int64_t>(file.size(), end_bytes + UINT16_MAX), '\0');
  const int64_t tail_start = file.size() - std::ssize(tail);
  file.read(tail_start, tail);
  const size_t found = tail.rfind(end_signature, tail.size() - end_bytes);
  require_intact(found != std::string::npos, file.path());
  const int64_t end = tail_start + static_cast<int64_t>(found);

  const auto directory = [&](FileCursor record, int64_t skipped, int width) {
    record.skip(skipped);
    const int64_t size = number(record, width);
    return cursor_at(file, number(record, width)).take(size);
  };
  FileCursor locator = cursor_at(file, std::max<int64_t>(end - locator_bytes, 0));
  if (!takes(locator, locator64_signature)) return directory(cursor_at(file, end), 12, 4);
  locator.skip(4);  // the disk
  FileCursor end64 = cursor_at(file, number(locator, 8));
  require_intact(takes(end64, end64_signature), file.path());
  return directory(end64, 36, 8);
}

/// Reads the zip64 values of the numbers that overflow their four bytes in a directory entry. They
/// are stored consecutively in one of the entry's extra fields.
void read_zip64_values(FileCursor extras, std::initializer_list<int64_t*> numbers) {
  constexpr int64_t zip64_field = 1;
  if (std::ranges::none_of(numbers, [](const int64_t* each) { return *each == UINT32_MAX; }))
    return;
  while (number(extras, 2) != zip64_field) extras.skip(number(extras, 2));
  FileCursor field = extras.take(number(extras, 2));
  for (int64_t* each : numbers) {
    if (*each == UINT32_MAX) *each = number(field, 8);
  }
}

}  // namespace

bool ZipArchive::starts(const InputFile& file) {
  return start_of(file, record_signature.size()) == record_signature;
}

ZipArchive::ZipArchive(const InputFile& file) : file_(file) {
  for (FileCursor directory = find_directory(file); !directory.at_end();) read_entry(directory);
}

void ZipArchive::read_entry(FileCursor& directory) {
  require_intact(takes(directory, entry_signature), file_.path());
  directory.skip(16);  // versions, flags, the method, the date and the checksum
  int64_t packed_size = number(directory, 4);
  int64_t size = number(directory, 4);
  const int64_t name_bytes = number(directory, 2);
  const int64_t extra_bytes = number(directory, 2);
  const int64_t comment_bytes = number(directory, 2);
  directory.skip(8);  // the disk and attributes
  int64_t header = number(directory, 4);
  const std::string name = directory.text(name_bytes);
  read_zip64_values(directory.take(extra_bytes), {&size, &packed_size, &header});
  directory.skip(comment_bytes);
  if (records_.empty()) folder_ = name.substr(0, name.find('/') + 1);
  records_[name] = {header, size};
}

Range ZipArchive::find(const std::string& name) const {
  if (!has(name)) damaged(file_.path(), "the archive lacks its record {}", excerpt(name));
  const Record& record = records_.at(folder_ + name);
  FileCursor cursor = cursor_at(file_, record.header);
  if (!takes(cursor, record_signature)) {
    damaged(file_.path(), "the record {} is not where the directory says", excerpt(name));
  }
  cursor.skip(4);  // the version and flags
  if (number(cursor, 2) != 0) {
    reject(
        "{} was compressed after torch wrote it, so it cannot be read in parts.\n"
        "Load it with torch.load, and save it again.",
        file_.path().string());
  }
  cursor.skip(16);  // the date, checksum and sizes; the directory has the reliable values
  const int64_t name_bytes = number(cursor, 2);
  cursor.skip(name_bytes + number(cursor, 2));
  return cursor.skip(record.size);
}

}  // namespace weft
