#pragma once

#include <string_view>

// The <think> block, in which most models write their reasoning before they answer.

namespace weft {

inline constexpr std::string_view think_open = "<think>";
inline constexpr std::string_view think_close = "</think>";

/// The size of the <think> block at the start of an answer, with its tags; 0 if there is none. Set
/// `may_lack_opening` for the output of a model whose prompt opened the block.
size_t think_block_size(std::string_view answer, bool may_lack_opening);

/// The content of a <think> block, without the tags and the white space next to them.
std::string_view inside_think_block(std::string_view block);

/// The size of the white space and think tags at the start of the text.
size_t leading_think_tags_size(std::string_view text);

inline bool has_only_think_tags(std::string_view text) {
  return leading_think_tags_size(text) == text.size();
}

/// The size of a growing text up to the tag, or up to an end that may turn out to start the tag.
size_t size_before_tag(std::string_view text, std::string_view tag);

/// Ignores white space after the tag.
bool ends_with_tag(std::string_view text, std::string_view tag);

}  // namespace weft
