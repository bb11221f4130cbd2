#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "weft/chat/jinja/fault.h"
#include "weft/chat/jinja/lexer.h"
#include "weft/chat/jinja/syntax.h"

namespace weft::jinja {

/// A recursive-descent parser for Jinja expressions.
class ExpressionParser {
 public:
  /// Keeps `line` at the line of the token that it is reading.
  ExpressionParser(std::vector<Token> tokens, int& line);

  const Token& peek(size_t ahead = 0) const;
  const Token& next();

  /// `word` is a name or a symbol.
  bool sees(std::string_view word, size_t ahead = 0) const;
  bool accept(std::string_view word);
  void expect(std::string_view word);
  const Token& expect(TokenKind kind, std::string_view what);
  Value name();

  Expression expression();

  /// One expression, or a tuple without brackets. Where `conditional` is false, `if` ends it.
  Expression expressions(bool conditional = true);

  /// Reads `name(arguments)`, the part of a filter after the `|`.
  Expression filter(Expression subject);

  Expression make(Form form, Value value = {}) const;
  Expression wrap(Form form, Expression operand, Value value = {}) const;

  /// Limits recursion depth. Hold the result while parsing a construct that can nest.
  Nesting nest();

 private:
  Expression join(Form form, Expression left, Expression right) const;
  Expression disjunction();
  Expression conjunction();
  Expression negation();
  Expression comparison();
  Expression arithmetic(int level);
  Expression unary(bool with_filters);
  Expression primary();
  Expression number();
  Expression collection(Form form, std::string_view close);
  Expression postfix(Expression subject);
  Expression subscript(Expression subject);
  Expression test(Expression subject);
  Expression with_arguments(Expression call);
  [[noreturn]] void unexpected(std::string_view wanted) const;

  std::vector<Token> tokens_;
  size_t at_ = 0;
  int& line_;
  int depth_ = 0;
};

}  // namespace weft::jinja
