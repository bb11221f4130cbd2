#pragma once

#include <map>
#include <string>

#include "weft/weights/weight_file.h"

namespace weft {

/// Finds the records of a zip archive that torch.save wrote: uncompressed, and all in one folder.
/// libtorch's reader unpacks some records however large they claim to be, and leaks on failure.
class ZipArchive {
 public:
  static bool starts(const InputFile& file);

  explicit ZipArchive(const InputFile& file);

  /// `name` is relative to the archive's top-level folder.
  bool has(const std::string& name) const { return records_.contains(folder_ + name); }

  /// The record's bytes in the file.
  Range find(const std::string& name) const;

 private:
  struct Record {
    int64_t header;
    int64_t size;
  };

  void read_entry(FileCursor& directory);

  const InputFile& file_;
  std::string folder_;
  std::map<std::string, Record> records_;
};

}  // namespace weft
