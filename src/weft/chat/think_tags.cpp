#include "weft/chat/think_tags.h"

#include "weft/chat/jinja/unicode.h"

namespace weft {

size_t think_block_size(std::string_view answer, bool may_lack_opening) {
  const size_t close = answer.find(think_close);
  if (close == std::string_view::npos) return 0;
  const size_t open = answer.substr(0, close).find(think_open);
  const bool is_block =
      open == std::string_view::npos ? may_lack_opening : jinja::is_blank(answer.substr(0, open));
  return is_block ? close + think_close.size() : 0;
}

std::string_view inside_think_block(std::string_view block) {
  block.remove_suffix(think_close.size());
  block.remove_prefix(leading_think_tags_size(block));
  return block.substr(0, jinja::skip_backward(block));
}

size_t leading_think_tags_size(std::string_view text) {
  for (size_t at = 0;;) {
    at = jinja::skip_forward(text, at);
    const bool opens = text.substr(at).starts_with(think_open);
    if (!opens && !text.substr(at).starts_with(think_close)) return at;
    at += opens ? think_open.size() : think_close.size();
  }
}

size_t size_before_tag(std::string_view text, std::string_view tag) {
  if (const size_t at = text.find(tag); at != std::string_view::npos) return at;
  size_t at = text.size() - std::min(text.size(), tag.size());
  while (!tag.starts_with(text.substr(at))) ++at;
  return at;
}

bool ends_with_tag(std::string_view text, std::string_view tag) {
  // Only the end is read, since a prompt may be long.
  constexpr std::string_view spaces = " \t\r\n";
  return text.substr(0, text.find_last_not_of(spaces) + 1).ends_with(tag);
}

}  // namespace weft
