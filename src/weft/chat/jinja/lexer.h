#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace weft::jinja {

enum class TokenKind {
  text,
  open_print,
  close_print,
  open_tag,
  close_tag,
  name,
  string,
  integer,
  real,
  symbol,
  end,
};

struct Token {
  TokenKind kind;
  std::string text;  ///< with a string's escapes resolved
  int line;
};

/// Drops comments, and white space as trim_blocks and lstrip_blocks do. The last token is `end`.
/// After a Fault, `line` says where it was.
std::vector<Token> tokenize(std::string_view source, int& line);

}  // namespace weft::jinja
