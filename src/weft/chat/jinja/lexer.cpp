#include "weft/chat/jinja/lexer.h"

#include <algorithm>
#include <charconv>

#include "weft/chat/jinja/fault.h"
#include "weft/chat/jinja/text.h"
#include "weft/chat/jinja/unicode.h"

namespace weft::jinja {
namespace {

bool is_ascii_digit(char character) { return character >= '0' && character <= '9'; }

bool is_letter(char character) {
  return character == '_' || ((character | 0x20) >= 'a' && (character | 0x20) <= 'z');
}

class Lexer {
 public:
  Lexer(std::string_view source, int& line) : line_(line) {
    for (size_t at = 0; at < source.size();) {
      const int32_t code = next_code(source, at);
      if (code == '\r' && source.substr(at).starts_with('\n')) continue;
      append_code(source_, code == '\r' ? '\n' : code);
    }
    if (source_.ends_with('\n')) source_.pop_back();
  }

  std::vector<Token> run() {
    for (size_t open = 0; (open = find_opening()) != npos;) {
      const char kind = source_[open + 1];
      text_before(open);
      if (kind == '#') {
        comment();
      } else if (kind == '{') {
        code(TokenKind::open_print, TokenKind::close_print, "}}");
      } else if (const size_t close = bare_tag(at_, "raw"); close != npos) {
        raw(close);
      } else {
        code(TokenKind::open_tag, TokenKind::close_tag, "%}");
      }
    }
    if (at_ < source_.size()) add(TokenKind::text, source_.substr(at_));
    add(TokenKind::end, "");
    return std::move(tokens_);
  }

 private:
  char peek(size_t at) const { return at < source_.size() ? source_[at] : '\0'; }
  bool has(size_t at, std::string_view text) const {
    return at <= source_.size() && std::string_view(source_).substr(at).starts_with(text);
  }
  size_t after_sign(size_t at) const { return peek(at) == '-' || peek(at) == '+' ? at + 1 : at; }
  void add(TokenKind kind, std::string text) { tokens_.push_back({kind, std::move(text), line_}); }

  void move_to(size_t at) {
    line_ += static_cast<int>(std::count(source_.begin() + at_, source_.begin() + at, '\n'));
    at_ = at;
  }

  size_t find_opening() const {
    size_t at = source_.find('{', at_);
    while (at != npos && !has(at, "{{") && !has(at, "{%") && !has(at, "{#")) {
      at = source_.find('{', at + 1);
    }
    return at;
  }

  /// Adds the text up to the tag at `open`, and moves into the tag.
  void text_before(size_t open) {
    std::string_view text = std::string_view(source_).substr(at_, open - at_);
    const char sign = peek(open + 2);
    if (sign == '-') {
      text = text.substr(0, skip_backward(text));
    } else if (sign != '+' && peek(open + 1) != '{') {
      const size_t line_start = text.rfind('\n') + 1;
      const bool starts_line = line_start > 0 || at_ == 0 || source_[at_ - 1] == '\n';
      if (starts_line && skip_forward(text, line_start) == text.size()) {
        text = text.substr(0, line_start);
      }
    }
    if (!text.empty()) add(TokenKind::text, std::string(text));
    move_to(after_sign(open + 2));
  }

  /// Moves past the closing delimiter at `at`, which may start with a - or + for white space
  /// control.
  void leave(size_t at, bool trims_newline) {
    const char sign = peek(at);
    size_t end = after_sign(at) + 2;
    if (sign == '-') {
      end = skip_forward(source_, end);
    } else if (sign != '+' && trims_newline && peek(end) == '\n') {
      ++end;
    }
    move_to(end);
  }

  void comment() {
    const size_t close = source_.find("#}", at_);
    if (close == npos) fault("a comment is not closed; expected \"#}}\".");
    leave(close > at_ && after_sign(close - 1) == close ? close - 1 : close, true);
  }

  /// If the tag contains only `word` from `at` on, returns where it closes; otherwise npos.
  size_t bare_tag(size_t at, std::string_view word) const {
    at = skip_forward(source_, at);
    if (!has(at, word)) return npos;
    at = skip_forward(source_, at + word.size());
    return has(after_sign(at), "%}") ? at : npos;
  }

  void raw(size_t close) {
    leave(close, false);
    for (size_t open = at_; (open = source_.find("{%", open)) != npos; open += 2) {
      if (const size_t end = bare_tag(after_sign(open + 2), "endraw"); end != npos) {
        text_before(open);
        leave(end, true);
        return;
      }
    }
    fault("a raw block is not closed; expected \"endraw\".");
  }

  void code(TokenKind open, TokenKind close, std::string_view delimiter) {
    add(open, "");
    const bool is_tag = open == TokenKind::open_tag;
    brackets_ = 0;
    while (true) {
      move_to(skip_forward(source_, at_));
      if (at_ == source_.size()) fault("the template ends early; expected \"{}\".", delimiter);
      const char first = peek(at_);
      const bool has_sign = first == '-' || (first == '+' && is_tag);
      if (brackets_ <= 0 && has(has_sign ? at_ + 1 : at_, delimiter)) break;
      if (first == '"' || first == '\'') {
        string();
      } else if (is_ascii_digit(first)) {
        number();
      } else if (is_letter(first)) {
        take(TokenKind::name, after_word(at_));
      } else {
        symbol();
      }
    }
    add(close, std::string(delimiter));
    leave(at_, is_tag);
  }

  void take(TokenKind kind, size_t end) {
    add(kind, source_.substr(at_, end - at_));
    move_to(end);
  }

  size_t after_word(size_t at) const {
    while (is_letter(peek(at)) || is_ascii_digit(peek(at))) ++at;
    return at;
  }

  size_t after_digits(size_t at) const {
    while (is_ascii_digit(peek(at)) || (peek(at) == '_' && is_ascii_digit(peek(at + 1)))) ++at;
    return at;
  }

  void number() {
    if (peek(at_) == '0' && std::string_view("bBoOxX").find(peek(at_ + 1)) != npos) {
      return take(TokenKind::integer, after_word(at_));
    }
    const size_t whole = after_digits(at_);
    size_t end = whole;
    if (source_[at_ - 1] != '.') {  // In `rows.0.1`, the numbers are indices.
      if (peek(end) == '.' && is_ascii_digit(peek(end + 1))) end = after_digits(end + 1);
      if ((peek(end) | 0x20) == 'e' && is_ascii_digit(peek(after_sign(end + 1)))) {
        end = after_digits(after_sign(end + 1));
      }
    }
    take(end == whole ? TokenKind::integer : TokenKind::real, end);
  }

  void symbol() {
    for (const std::string_view pair : {"//", "**", "==", "!=", "<=", ">="}) {
      if (has(at_, pair)) return take(TokenKind::symbol, at_ + 2);
    }
    const char first = peek(at_);
    if (std::string_view("+-/*%~[](){}<>=.:|,").find(first) == npos) {
      size_t end = at_;
      next_code(source_, end);
      fault("the character \"{}\" has no meaning here.", source_.substr(at_, end - at_));
    }
    if (first == '(' || first == '[' || first == '{') ++brackets_;
    if (first == ')' || first == ']' || first == '}') --brackets_;
    take(TokenKind::symbol, at_ + 1);
  }

  void string() {
    std::string text;
    size_t at = at_ + 1;
    while (peek(at) != source_[at_]) {
      if (at >= source_.size()) fault("a string is not closed; expected {}.", source_[at_]);
      if (source_[at] == '\\') {
        at = escape(text, at + 1);
      } else {
        text += source_[at++];
      }
    }
    add(TokenKind::string, std::move(text));
    move_to(at + 1);
  }

  /// Decodes the escape at `at`, just after its backslash, into `text`. Returns the escape's end.
  size_t escape(std::string& text, size_t at) const {
    const char letter = peek(at);
    if (letter == '\n') return at + 1;
    if (const size_t index = std::string_view("\\'\"abfnrtv").find(letter); index != npos) {
      text += "\\'\"\a\b\f\n\r\t\v"[index];
      return at + 1;
    }
    if (letter == 'N' || (letter & 0x80) != 0) unsupported("this escape in a string");
    const bool octal = letter >= '0' && letter <= '7';
    const size_t digits = octal ? 3 : letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
    if (digits == 0) {
      text += '\\';
      return at;
    }
    const char* begin = source_.data() + (octal ? at : at + 1);
    const size_t available = source_.data() + source_.size() - begin;
    uint32_t code = 0;
    const char* end =
        std::from_chars(begin, begin + std::min(digits, available), code, octal ? 8 : 16).ptr;
    if (!octal && static_cast<size_t>(end - begin) != digits) {
      fault("\\{} needs {} hexadecimal digits.", letter, digits);
    }
    append_code(text, static_cast<int32_t>(code));
    return end - source_.data();
  }

  std::string source_;
  size_t at_ = 0;
  int& line_;
  int brackets_ = 0;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source, int& line) {
  line = 1;
  return Lexer(source, line).run();
}

}  // namespace weft::jinja
