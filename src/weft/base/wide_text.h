#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace weft {

/// UTF-16 or UTF-32, as Windows saves "Unicode" text.
struct WideEncoding {
  size_t unit_bytes;
  bool is_big_endian;

  /// Detects the encoding from a file's first bytes: by the byte-order mark, or else by which
  /// encoding gives mostly ASCII.
  static std::optional<WideEncoding> detect(std::string_view start);

  /// Appends the characters to `utf8`, stopping before an invalid or truncated one. Returns the
  /// number of bytes of `wide` consumed.
  size_t convert(std::string_view wide, std::string& utf8) const;

  /// Throws the InputError for an invalid or truncated character.
  [[noreturn]] void damaged(std::string_view file, int64_t line) const;
};

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

}  // namespace weft
