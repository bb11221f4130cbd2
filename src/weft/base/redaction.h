#pragma once

#include <span>
#include <string>
#include <string_view>

// Sanitizes text before weft shows it or sends it elsewhere.

namespace weft {

/// Escapes control characters other than tab and newline, as in \x1b, so terminals ignore them.
std::string printable(std::string_view text);

/// Removes Hub tokens, and the user and password of any URL.
std::string without_secrets(std::string text);

/// ".../chats.jsonl" for "/home/ann/chats.jsonl". Anything except an absolute path is unchanged.
std::string without_folder(const std::string& value);

/// Applies `without_folder` to each absolute path in a text. A path that is not in double quotes
/// ends at a space, unless the space is part of one of the `known` folders.
std::string without_folders(std::string_view text, std::span<const std::string> known = {});

/// Replaces the text inside double quotes with "…". Messages put the user's data in double quotes.
std::string without_quotations(std::string_view text);

}  // namespace weft
