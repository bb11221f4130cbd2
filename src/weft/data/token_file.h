#pragma once

#include <memory>

#include "weft/base/json.h"
#include "weft/model/batch.h"

// A token file holds each example's ids, followed by its labels where they differ; then an entry
// for each example; then a summary in CBOR, and that one's length. It never leaves the cache of the
// build that wrote it, so it has no version, and the machine's byte order.

namespace weft {

struct TokenEntry {
  int64_t begin;  ///< in ids, from the file's start
  int64_t line;   ///< of the example's row, from 1
  int32_t file;   ///< which of the data files has that row
  int32_t length;
  int32_t targets;
  uint32_t has_own_labels : 1;
  uint32_t hash : 31;  ///< of its ids; the examples of one chat share one
  int64_t rejected;    ///< as in `ExampleView`; so one entry keeps a pair together
};

/// A token file, mapped into memory. Any thread may read it.
class TokenFile {
 public:
  /// Null if the file is absent or damaged. The checksum of a large one is not checked.
  static std::shared_ptr<const TokenFile> open(const Path& path);
  ~TokenFile();
  TokenFile(const TokenFile&) = delete;
  TokenFile& operator=(const TokenFile&) = delete;

  /// Under which this host's other processes can open it, for as long as this one has it open.
  Path shared_path() const;

  std::span<const TokenEntry> entries() const { return entries_; }
  ExampleView view(const TokenEntry& entry) const;

  int64_t tokens() const { return summary_["tokens"]; }
  int64_t targets() const { return summary_["targets"]; }

  /// A checksum of all ids, then all labels, then each length and split. Checkpoints rely on it.
  std::string digest() const { return summary_["digest"]; }

  /// What the writer was given to keep.
  const Json& notes() const { return summary_["notes"]; }

 private:
  friend class TokenFileWriter;

  explicit TokenFile(const Path& path);
  void locate(int64_t words, int64_t entries);
  Json summarize() const;
  std::string checksum_of_bytes() const;
  /// Keeps a pass over the file from counting as this process's memory.
  void release_pages() const;

  Path path_;
  int descriptor_;
  std::span<const char> bytes_;
  std::span<const int32_t> words_;
  std::span<const TokenEntry> entries_;
  Json summary_;
};

}  // namespace weft
