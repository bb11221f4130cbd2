#include "weft/base/redaction.h"

#include <algorithm>
#include <cctype>

#include <fmt/format.h>

namespace weft {
namespace {

/// The length in bytes of the UTF-8 character at the start of `text`; 1 if it is invalid.
size_t character_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const size_t length = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : lead >= 0xC2 ? 2 : 1;
  const auto continues = [](char byte) { return (byte & 0xC0) == 0x80; };
  return length <= text.size() && std::ranges::all_of(text.substr(1, length - 1), continues)
             ? length
             : 1;
}

/// The position of the quote that closes the one at `start`, or the text's size.
size_t closing_quote(std::string_view text, size_t start) {
  size_t end = start + 1;
  while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
  return std::min(end, text.size());
}

void hide_hub_tokens(std::string& text) {
  constexpr std::string_view opening = "hf_";
  constexpr size_t shortest_token = 30;
  for (size_t at = 0; (at = text.find(opening, at)) != std::string::npos;) {
    size_t end = at += opening.size();
    const std::string_view signs = text.compare(at, 6, "oauth_") == 0 ? "_-." : "";
    while (std::isalnum(static_cast<unsigned char>(text[end])) != 0 ||
           signs.find(text[end]) != std::string_view::npos)
      ++end;
    if (end - at >= shortest_token) text.replace(at, end - at, "…");
  }
}

void hide_logins(std::string& text) {
  constexpr std::string_view opening = "://";
  for (size_t at = 0; (at = text.find(opening, at)) != std::string::npos;) {
    at += opening.size();
    const size_t last = text.rfind('@', text.find_first_of("/ \n", at));
    if (last != std::string::npos && last >= at) text.erase(at, last + 1 - at);
  }
}

}  // namespace

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const std::string_view character = text.substr(0, character_length(text));
    const auto last = static_cast<unsigned char>(character.back());
    // U+0080 to U+009F are control characters too, and some terminals obey them as single bytes.
    const bool is_control = (character.size() == 1 || character.front() == '\xC2') &&
                            (last < 0x20 || (last >= 0x7F && last < 0xA0));
    shown += is_control && last != '\n' && last != '\t' ? fmt::format("\\x{:02x}", last)
                                                        : std::string(character);
    text.remove_prefix(character.size());
  }
  return shown;
}

std::string without_secrets(std::string text) {
  hide_logins(text);
  hide_hub_tokens(text);
  return text;
}

std::string without_folder(const std::string& value) {
  const size_t end = value.find_last_not_of('/');
  if (!value.starts_with('/') || end == std::string::npos) return value;
  const size_t slash = value.rfind('/', end);
  return slash == 0 ? value : "..." + value.substr(slash);
}

std::string without_folders(std::string_view text, std::span<const std::string> known) {
  constexpr std::string_view before_a_path = " \n\"'`(=[,";
  std::string result;
  for (size_t at = 0; at < text.size();) {
    if (text[at] != '/' || (at > 0 && before_a_path.find(text[at - 1]) == std::string_view::npos)) {
      result += text[at++];
      continue;
    }
    size_t end = at;
    for (const std::string& folder : known) {
      if (text.substr(at).starts_with(folder)) end = std::max(end, at + folder.size());
    }
    end = at > 0 && text[at - 1] == '"' ? closing_quote(text, at - 1)
                                        : std::min(text.find_first_of(" \n", end), text.size());
    result += without_folder(std::string(text.substr(at, end - at)));
    at = end;
  }
  return result;
}

std::string without_quotations(std::string_view text) {
  std::string result;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '"') {
      result += text[at];
      continue;
    }
    result += "\"…\"";
    at = closing_quote(text, at);
  }
  return result;
}

}  // namespace weft
