#include "weft/base/format.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <vector>

#include <fmt/format.h>

namespace weft {
namespace {

/// With `anywhere`, the number of edits that make `from` a substring of `to`.
size_t edit_distance(std::string_view from, std::string_view to, bool anywhere) {
  std::vector<size_t> row(to.size() + 1);
  if (!anywhere) std::iota(row.begin(), row.end(), 0);
  for (const char character : from) {
    size_t diagonal = row[0]++;
    for (size_t column = 1; column <= to.size(); ++column) {
      const size_t replaced = diagonal + (character == to[column - 1] ? 0 : 1);
      diagonal = row[column];
      row[column] = std::min({replaced, row[column] + 1, row[column - 1] + 1});
    }
  }
  return anywhere ? std::ranges::min(row) : row.back();
}

}  // namespace

std::string format_count(int64_t count) { return fmt::format("{}", fmt::group_digits(count)); }

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", format_count(count), noun, count == 1 ? "" : "s");
}

std::string format_bytes(int64_t bytes) {
  auto size = static_cast<double>(bytes);
  for (const char* unit : {"B", "kB", "MB", "GB"}) {
    if (size < 999.5) return fmt::format("{:.3g} {}", size, unit);
    size /= 1000;
  }
  return fmt::format("{:.2f} TB", size);
}

std::string format_duration(double seconds) {
  if (seconds < 0.95) return fmt::format("{:.1f}s", seconds);
  const auto whole = std::llround(seconds);
  if (whole < 60) return fmt::format("{}s", whole);
  if (whole < 3600) return fmt::format("{}m{:02}s", whole / 60, whole % 60);
  return fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
}

std::string shell_word(const std::string& text) {
  if (text.find_first_of(" \t\n'\"\\$`&|;<>()*?[]{}!#~") == std::string::npos) return text;
  std::string quoted = "'";
  for (const char character : text)
    quoted += character == '\'' ? "'\\''" : std::string(1, character);
  return quoted + "'";
}

bool is_among(std::string_view word, std::string_view words) {
  return std::ranges::any_of(std::views::split(words, ' '),
                             [&](const auto& each) { return std::ranges::equal(each, word); });
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

std::string lower_case(std::string_view text) {
  std::string lower;
  for (const unsigned char byte : text) lower += static_cast<char>(std::tolower(byte));
  return lower;
}

std::string wrap(std::string_view text, size_t indent, size_t width) {
  std::string wrapped;
  size_t column = indent;
  for (const auto word : std::views::split(text, ' ')) {
    if (column > indent) {
      const bool fits = column + 1 + word.size() <= width;
      wrapped += fits ? " " : '\n' + std::string(indent, ' ');
      column = fits ? column + 1 : indent;
    }
    wrapped.append(word.begin(), word.end());
    column += word.size();
  }
  return wrapped;
}

std::string excerpt(std::string_view text) {
  constexpr size_t longest = 60;
  if (text.size() <= longest) return fmt::format("{:?}", text);
  size_t end = longest;
  while (end > 0 && (text[end] & 0xC0) == 0x80) --end;
  return fmt::format("{:?}…", text.substr(0, end));
}

std::optional<std::string> nearest(std::string_view word, std::span<const std::string> candidates) {
  if (candidates.empty()) return std::nullopt;
  return *std::ranges::min_element(candidates, {}, [&](const std::string& candidate) {
    return std::pair(edit_distance(word, candidate, true), edit_distance(word, candidate, false));
  });
}

std::optional<std::string> misspelt(std::string_view word,
                                    std::span<const std::string> candidates) {
  const size_t most_edits = std::min<size_t>(word.size() / 4, 2);
  for (size_t edits = 0; edits <= most_edits; ++edits) {
    for (const std::string& candidate : candidates) {
      if (edit_distance(word, candidate, /*anywhere=*/false) == edits) return candidate;
    }
  }
  return std::nullopt;
}

}  // namespace weft
