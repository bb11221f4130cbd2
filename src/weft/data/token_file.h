#pragma once

#include <memory>

#include "weft/base/json.h"
#include "weft/model/batch.h"

// A token file holds each example's ids, followed by its labels if they differ. Then come a
// TokenEntry for each example, a summary in CBOR, and the summary's length. Only the build that
// wrote the file reads it, so the format has no version and uses the machine's byte order.

namespace weft {

struct TokenEntry {
  int64_t begin;  ///< offset in ids from the start of the file
  int64_t line;   ///< the line of the example's row, from 1
  int32_t file;   ///< the index of the data file that has the row
  int32_t length;
  int32_t targets;
  uint32_t has_own_labels : 1;
  uint32_t hash : 31;  ///< hash of the ids; all examples of one chat share it
  int64_t rejected;    ///< as in `ExampleView`; so one entry keeps a pair together
};

/// A token file, mapped into memory. Any thread may read it.
class TokenFile {
 public:
  /// Null if the file is missing or damaged. A large file's checksum is not verified.
  static std::shared_ptr<const TokenFile> open(const Path& path);
  ~TokenFile();
  TokenFile(const TokenFile&) = delete;
  TokenFile& operator=(const TokenFile&) = delete;

  /// A path by which other processes on this host can open the file while this process has it open.
  Path shared_path() const;

  std::span<const TokenEntry> entries() const { return entries_; }
  ExampleView view(const TokenEntry& entry) const;

  int64_t tokens() const { return summary_["tokens"]; }
  int64_t targets() const { return summary_["targets"]; }

  /// A checksum of all ids, then all labels, then each example's length and `rejected` offset.
  /// Checkpoints rely on it.
  std::string digest() const { return summary_["digest"]; }

  /// The notes that were passed to `TokenFileWriter::finish`.
  const Json& notes() const { return summary_["notes"]; }

 private:
  friend class TokenFileWriter;

  explicit TokenFile(const Path& path);
  void locate(int64_t words, int64_t entries);
  Json summarize() const;
  std::string checksum_of_bytes() const;
  /// Drops the mapped pages, so that a pass over the file does not count as this process's memory.
  void release_pages() const;

  Path path_;
  int descriptor_;
  std::span<const char> bytes_;
  std::span<const int32_t> words_;
  std::span<const TokenEntry> entries_;
  Json summary_;
};

}  // namespace weft
