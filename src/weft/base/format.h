#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace weft {

/// "1,234,567"
std::string format_count(int64_t count);

/// "1 row", "1,200 rows"
std::string counted(int64_t count, std::string_view noun);

/// "950 B", "269 MB", "1.25 GB"
std::string format_bytes(int64_t bytes);

/// "0.4s", "12s", "3m05s", "2h10m"
std::string format_duration(double seconds);

/// Quotes the text for a shell, if it needs quoting.
std::string shell_word(const std::string& text);

/// Changes ASCII letters only.
std::string lower_case(std::string_view text);

/// Whether `word` is one of the space-separated `words`.
bool is_among(std::string_view word, std::string_view words);

/// Without the spaces, tabs and line ends around it.
std::string_view trimmed(std::string_view text);

/// Word-wraps text that starts at column `indent`, and indents the following lines to match.
std::string wrap(std::string_view text, size_t indent, size_t width);

/// The text in quotes, on one line, and cut if it is long.
std::string excerpt(std::string_view text);

/// The candidate most like `word`, for "did you mean" hints. A match with part of a candidate
/// counts too. Returns nullopt if there are no candidates.
std::optional<std::string> nearest(std::string_view word, std::span<const std::string> candidates);

/// The candidate that `word` is likely a misspelling of, if there is one.
std::optional<std::string> misspelt(std::string_view word, std::span<const std::string> candidates);

}  // namespace weft
