#pragma once

#include <algorithm>
#include <cctype>
#include <string_view>

/// Names from the Hub become paths in the cache, so each is validated before use.
namespace weft {

enum class RepoKind { model, dataset };

/// As spelled in the Hub's URLs and the cache's folder names.
inline const char* plural(RepoKind kind) { return kind == RepoKind::model ? "models" : "datasets"; }

inline bool is_hex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == text.npos;
}

inline bool is_commit(std::string_view text) { return is_hex(text, 40); }

/// Letters, digits and "_", with single "-" or "." between them.
inline bool is_hub_name(std::string_view text, size_t longest) {
  const auto in_word = [](unsigned char letter) { return std::isalnum(letter) || letter == '_'; };
  const auto allowed = [&](char letter) {
    return in_word(letter) || letter == '-' || letter == '.';
  };
  return !text.empty() && text.size() <= longest && in_word(text.front()) && in_word(text.back()) &&
         std::ranges::all_of(text, allowed) && text.find("--") == text.npos &&
         text.find("..") == text.npos;
}

inline bool is_etag(std::string_view text) { return is_hub_name(text, 200); }

/// "name" or "owner/name".
inline bool is_repo_id(std::string_view text) {
  constexpr size_t longest = 96;
  const size_t slash = text.find('/');
  if (slash != text.npos && !is_hub_name(text.substr(0, slash), longest)) return false;
  return is_hub_name(text.substr(slash + 1), longest) && !text.ends_with(".git");
}

}  // namespace weft
