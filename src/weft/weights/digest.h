#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

struct XXH3_state_s;  // NOLINT(readability-identifier-naming)

namespace weft {

/// A fast checksum (XXH3) that detects accidental corruption, not tampering.
class Digest {
 public:
  Digest();

  template <typename Value>
  void add(std::span<const Value> values) {
    add_bytes(std::as_bytes(values));
  }

  /// Sixteen hex digits.
  std::string text() const;

 private:
  void add_bytes(std::span<const std::byte> bytes);

  std::shared_ptr<XXH3_state_s> state_;
};

struct FileSum {
  int64_t bytes = 0;
  std::string checksum;  ///< a `Digest` of the file; with a `crc32`, only of its header
  /// For a safetensors file that several ranks wrote. Unlike XXH3, it can be computed in parts.
  std::optional<uint32_t> crc32;

  static FileSum of(std::string_view content);
  bool operator==(const FileSum&) const = default;
};

/// Keyed by each file's path relative to its folder.
using FileSums = std::map<std::string, FileSum>;

}  // namespace weft
