#pragma once

#include <span>
#include <string>
#include <string_view>

// What weft does to text before it shows it or sends it elsewhere.

namespace weft {

/// Control characters other than tab and newline become text such as \x1b, which no terminal obeys.
std::string printable(std::string_view text);

/// Without Hub tokens, and without the user and password of any URL.
std::string without_secrets(std::string text);

/// ".../chats.jsonl" for "/home/ann/chats.jsonl". Any other value than an absolute path stays.
std::string without_folder(const std::string& value);

/// The same for each absolute path in a text. A path that is not in double quotes ends at a space,
/// unless that lies in one of the `known` folders.
std::string without_folders(std::string_view text, std::span<const std::string> known = {});

/// With "…" for the content of each pair of double quotes, which is how messages show data.
std::string without_quotations(std::string_view text);

}  // namespace weft
