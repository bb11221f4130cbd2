#pragma once

#include <memory>

#include "weft/base/json.h"
#include "weft/model/batch.h"

// A token file holds each example's ids, followed by its labels if they differ and by any fields.
// Then come a TokenEntry for each example, a summary in CBOR, and the summary's length. Only the
// build that wrote the file reads it, so the format has no version and uses the machine's byte
// order.

namespace weft {

struct TokenEntry {
  int64_t begin;  ///< offset in ids from the start of the file
  int64_t line;   ///< the line of the example's row, from 1
  int64_t row;    ///< that row's number in its file, since a line may hold several
  int32_t file;   ///< the index of the data file that has the row
  int32_t length;
  int32_t targets;
  uint32_t has_own_labels : 1;
  uint32_t hash : 31;  ///< hash of the ids; all examples of one chat share it
  int64_t rejected;    ///< as in `ExampleView`; so one entry keeps a pair together
  int64_t field_bytes;
};

/// A token file, mapped into memory. Any thread may read it.
class TokenFile {
 public:
  /// Null if the file is missing or damaged. A large file's checksum is not verified.
  static std::shared_ptr<const TokenFile> open(const Path& path);
  /// Holds copies of the examples, and has no file, digest or notes.
  static std::shared_ptr<const TokenFile> in_memory(std::span<const ExampleView> examples);
  ~TokenFile();
  TokenFile(const TokenFile&) = delete;
  TokenFile& operator=(const TokenFile&) = delete;

  /// A path by which other processes on this host can open the file while this process has it open.
  Path shared_path() const;

  std::span<const TokenEntry> entries() const { return entries_; }
  ExampleView view(const TokenEntry& entry) const;
  /// What a method needs of a row besides its tokens, such as its rating. Null for most.
  Json fields(const TokenEntry& entry) const;

  int64_t tokens() const { return summary_["tokens"]; }
  int64_t targets() const { return summary_["targets"]; }

  /// A checksum of all ids, then all labels, then each example's length, `rejected` offset and
  /// fields. Checkpoints rely on it.
  std::string digest() const { return summary_["digest"]; }

  /// The notes that were passed to `TokenFileWriter::finish`.
  const Json& notes() const { return summary_["notes"]; }

 private:
  friend class TokenFileWriter;

  TokenFile() = default;
  explicit TokenFile(const Path& path);
  std::string_view field_bytes(const TokenEntry& entry) const;
  void locate(int64_t words, int64_t entries);
  Json summarize() const;
  std::string checksum_of_bytes() const;
  /// Drops the mapped pages, so that a pass over the file does not count as this process's memory.
  void release_pages() const;

  Path path_;
  int descriptor_ = -1;
  std::span<const char> bytes_;
  std::span<const int32_t> words_;
  std::span<const TokenEntry> entries_;
  Json summary_;
  std::vector<int32_t> own_words_;  ///< only `in_memory`
  std::vector<TokenEntry> own_entries_;
};

}  // namespace weft
