#include "weft/chat/token_set.h"

#include <algorithm>

#include "weft/chat/jinja/unicode.h"

namespace weft {

void TokenSet::add(std::string_view token) {
  if (jinja::is_blank(token)) return;
  tokens_.emplace(token);
  sizes_.insert(std::ssize(token));
  first_bytes_.set(static_cast<unsigned char>(token.front()));
}

std::vector<Range> TokenSet::find(std::string_view text, Range range) const {
  std::vector<Range> found;
  for (int64_t at = range.begin; at < range.end; ++at) {
    if (!first_bytes_.test(static_cast<unsigned char>(text[at]))) continue;
    const auto size = std::ranges::find_if(sizes_, [&](int64_t each) {
      return at + each <= range.end && tokens_.contains(text.substr(at, each));
    });
    if (size == sizes_.end()) continue;
    found.push_back({at, at + *size});
    at += *size - 1;
  }
  return found;
}

std::vector<std::string> TokenSet::found_in(std::string_view text) const {
  std::vector<std::string> tokens;
  for (const Range token : find(text, {0, std::ssize(text)})) {
    tokens.emplace_back(text.substr(token.begin, token.size()));
  }
  return tokens;
}

}  // namespace weft
