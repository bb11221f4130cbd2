#include "weft/text/markers.h"

#include <algorithm>

#include "weft/text/jinja/unicode.h"

namespace weft {

Markers::Markers(const TemplateTokens& tokens) {
  const auto named = [&](const std::string& name) {
    const auto found = tokens.named.find(name);
    return found == tokens.named.end() ? std::string() : found->second;
  };
  const std::string bos = named("bos_token");
  const std::string eos = named("eos_token");
  for (const std::string& token : tokens.special) {
    if (jinja::is_blank(token) || (token == bos && token != eos)) continue;
    tokens_.insert(token);
    sizes_.insert(std::ssize(token));
    first_bytes_.set(static_cast<unsigned char>(token.front()));
  }
  if (tokens_.contains(eos)) eos_ = eos;
}

std::vector<Range> Markers::find(std::string_view text, Range range) const {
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

}  // namespace weft
