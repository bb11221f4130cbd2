#include "weft/tokenizer/regex_outline.h"

#include <stdexcept>

#include <fmt/format.h>

#include "weft/tokenizer/unicode.h"

namespace weft::tokenizer {
namespace {

using Atoms = RegexOutline::Atoms;

/// A subexpression. The default value stands for the empty expression.
struct Part {
  Atoms first;
  Atoms last;
  Atoms sufficient;
  bool may_be_empty = true;
  /// Stronger than `may_be_empty`: it can match empty text anywhere, and backtracks to do so if
  /// needed.
  bool is_optional = true;
};

[[noreturn]] void give_up() { throw std::invalid_argument("the expression has no outline"); }

bool is_one_of(char character, std::string_view characters) {
  return characters.find(character) != std::string_view::npos;
}

}  // namespace

class RegexOutline::Parser {
 public:
  Parser(std::string_view expression, RegexOutline& outline)
      : rest_(expression), outline_(outline) {}

  void parse() {
    const Part whole = alternatives({.ignores_case = skip("(?i)")});
    if (!rest_.empty() || whole.may_be_empty) give_up();
    outline_.sufficient_ = whole.sufficient;
  }

 private:
  static constexpr int deepest_nesting = 50;

  struct Scope {
    bool ignores_case = false;
    bool looks_ahead = false;
    int depth = 0;
  };

  bool skip(std::string_view start) {
    if (!rest_.starts_with(start)) return false;
    rest_.remove_prefix(start.size());
    return true;
  }

  char take() {
    if (rest_.empty()) give_up();
    const char byte = rest_.front();
    rest_.remove_prefix(character_at(rest_, 0).size);
    return byte;
  }

  void link(const Atoms& from, const Atoms& to) {
    for (size_t atom = 0; atom < outline_.atoms_.size(); ++atom) {
      if (from[atom]) outline_.followers_[atom] |= to;
    }
  }

  Part alternatives(Scope scope) {
    Part all = sequence(scope);
    while (skip("|")) {
      const Part other = sequence(scope);
      all = {all.first | other.first, all.last | other.last, all.sufficient | other.sufficient,
             all.may_be_empty || other.may_be_empty, all.is_optional || other.is_optional};
    }
    return all;
  }

  Part sequence(Scope scope) {
    Part all;
    while (!rest_.empty() && !is_one_of(rest_.front(), "|)")) {
      const Part next = repeated(element(scope));
      link(all.last, next.first);
      if (all.may_be_empty) all.first |= next.first;
      all.last = next.may_be_empty ? all.last | next.last : next.last;
      if (!next.is_optional) all.sufficient.reset();
      if (all.is_optional) all.sufficient |= next.sufficient;
      all.may_be_empty &= next.may_be_empty;
      all.is_optional &= next.is_optional;
    }
    return all;
  }

  Part repeated(Part part) {
    if (rest_.empty() || !is_one_of(rest_.front(), "?*+{")) return part;
    const char sign = take();
    std::string_view least = sign == '+' ? "1" : "0";
    bool is_exact = false;
    if (sign == '{') {
      const std::string_view bounds = rest_.substr(0, rest_.find_first_not_of("0123456789,"));
      rest_.remove_prefix(bounds.size());
      least = bounds.substr(0, bounds.find(','));
      is_exact = least == bounds;
      const std::string_view most = bounds.substr(bounds.find(',') + 1);
      const bool is_plain = !least.empty() && !most.starts_with('0') &&
                            most.find(',') == std::string_view::npos &&
                            (least == "0" || !least.starts_with('0'));
      if (!is_plain || !skip("}")) give_up();
    }
    if (sign != '?') link(part.last, part.first);
    if (least == "0") {
      part.may_be_empty = part.is_optional = true;
    } else if (least != "1") {
      part.sufficient.reset();
    }
    if (skip("+")) {
      part = possessive(part);
    } else if (skip("?") && is_exact) {
      part.may_be_empty = true;
    }
    return part;
  }

  /// A possessive part never backtracks, and may have matched nothing.
  static Part possessive(Part part) {
    if (part.may_be_empty) part.sufficient.reset();
    part.is_optional = false;
    return part;
  }

  Part element(Scope scope) {
    if (skip("(")) return group(scope);
    // These anchors look at the character on the left, which is kept as context when a text is cut.
    if (skip("^") || skip("\\A")) return {.is_optional = false};
    if (skip("$") || skip("\\z") || skip("\\b") || skip("\\B")) {
      return {.first = atom("(?m:.)", {.looks_ahead = true}).first, .is_optional = false};
    }
    const std::string_view start = rest_;
    const char first = take();
    if (is_one_of(first, "?*+{")) give_up();
    if (first == '\\') skip_escape();
    if (first == '[') skip_class();
    return atom(start.substr(0, start.size() - rest_.size()), scope);
  }

  Part group(Scope scope) {
    if (++scope.depth > deepest_nesting) give_up();
    const bool looks_ahead = skip("?=") || skip("?!");
    const bool is_atomic = !looks_ahead && skip("?>");
    if (!looks_ahead && !is_atomic && !skip("?:")) scope.ignores_case |= skip("?i:");
    scope.looks_ahead |= looks_ahead;
    const Part inner = alternatives(scope);
    if (!skip(")")) give_up();
    if (looks_ahead) return {.first = inner.first, .is_optional = false};
    return is_atomic ? possessive(inner) : inner;
  }

  void skip_escape() {
    const char letter = take();
    if (is_one_of(letter, "pPx") && skip("{")) {
      while (take() != '}') continue;
    } else if (letter == 'x' || letter == 'u') {
      for (int digits = letter == 'x' ? 2 : 4; digits > 0; --digits) {
        if (!std::isxdigit(static_cast<uint8_t>(take()))) give_up();
      }
    } else if (std::isalnum(static_cast<uint8_t>(letter)) && !is_one_of(letter, "dDhHsSwWfnrtv")) {
      give_up();
    }
  }

  void skip_class() {
    char previous = '[';
    for (int depth = 1; depth > 0;) {
      if (previous == '[' && (rest_.starts_with(']') || rest_.starts_with("^]"))) give_up();
      previous = take();
      if (previous == '\\') skip_escape();
      if (previous == '[') ++depth;
      if (previous == ']') --depth;
    }
  }

  Part atom(std::string_view source, Scope scope) {
    const size_t index = outline_.atoms_.size();
    if (index == most_atoms) give_up();
    outline_.atoms_.emplace_back(fmt::format("(?{}:{})", scope.ignores_case ? "i" : "", source));
    outline_.followers_.emplace_back();
    outline_.consuming_[index] = !scope.looks_ahead;
    const Atoms alone = Atoms().set(index);
    return {alone, alone, alone, false, false};
  }

  std::string_view rest_;
  RegexOutline& outline_;
};

RegexOutline::RegexOutline(std::string_view expression) {
  try {
    Parser(expression, *this).parse();
  } catch (const std::invalid_argument&) {
    is_opaque_ = true;
  }
}

Atoms RegexOutline::accepting(char32_t code) const {
  const std::string character = to_utf8(code);
  Atoms atoms;
  for (size_t atom = 0; atom < atoms_.size(); ++atom) {
    atoms[atom] = atoms_[atom].find(character, 0).has_value();
  }
  return atoms;
}

bool RegexOutline::may_cross(Joint joint) const {
  if (is_opaque_) return true;
  const Atoms left = accepting(joint.left);
  const Atoms right = accepting(joint.right);
  for (size_t atom = 0; atom < atoms_.size(); ++atom) {
    if (left[atom] && (followers_[atom] & right).any()) return true;
  }
  return false;
}

Matched RegexOutline::matches(char32_t code) const {
  if (is_opaque_) return Matched::maybe;
  const Atoms atoms = accepting(code);
  if ((atoms & sufficient_).any()) return Matched::always;
  return (atoms & consuming_).any() ? Matched::maybe : Matched::never;
}

}  // namespace weft::tokenizer
