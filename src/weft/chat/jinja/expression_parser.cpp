#include "weft/chat/jinja/expression_parser.h"

#include <algorithm>
#include <array>

#include "weft/chat/jinja/numbers.h"

namespace weft::jinja {
namespace {

constexpr int deepest_brackets = 100;

/// A chain such as a + b + c makes a tall tree without any brackets.
constexpr int tallest_expression = 300;

struct Infix {
  std::string_view symbol;
  Operator op;
  int level;  ///< higher binds tighter; 0 is for comparisons
};

constexpr int tightest_level = 4;
constexpr auto infixes = std::to_array<Infix>({
    {"==", Operator::equal, 0},
    {"!=", Operator::unequal, 0},
    {"<", Operator::less, 0},
    {"<=", Operator::at_most, 0},
    {">", Operator::greater, 0},
    {">=", Operator::at_least, 0},
    {"in", Operator::in, 0},
    {"+", Operator::add, 1},
    {"-", Operator::subtract, 1},
    {"~", Operator::concatenate, 2},
    {"*", Operator::multiply, 3},
    {"/", Operator::divide, 3},
    {"//", Operator::floor_divide, 3},
    {"%", Operator::remainder, 3},
    {"**", Operator::power, tightest_level},
});

std::optional<Operator> accept_infix(ExpressionParser& parser, int level) {
  for (const Infix& infix : infixes) {
    if (infix.level == level && parser.accept(infix.symbol)) return infix.op;
  }
  if (level > 0 || !parser.sees("not") || !parser.sees("in", 1)) return {};
  parser.next();
  parser.next();
  return Operator::not_in;
}

void attach(Expression& parent, Expression operand) {
  parent.height = std::max(parent.height, operand.height + 1);
  if (parent.height > tallest_expression) {
    fault("an expression is more than {} levels deep. Split it.", tallest_expression);
  }
  parent.operands.push_back(std::move(operand));
}

}  // namespace

ExpressionParser::ExpressionParser(std::vector<Token> tokens, int& line)
    : tokens_(std::move(tokens)), line_(line) {
  line_ = peek().line;
}

const Token& ExpressionParser::peek(size_t ahead) const {
  return tokens_[std::min(at_ + ahead, tokens_.size() - 1)];
}

const Token& ExpressionParser::next() {
  const Token& token = peek();
  line_ = token.line;
  ++at_;
  return token;
}

bool ExpressionParser::sees(std::string_view word, size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.kind == TokenKind::name || token.kind == TokenKind::symbol) && token.text == word;
}

bool ExpressionParser::accept(std::string_view word) {
  if (!sees(word)) return false;
  next();
  return true;
}

void ExpressionParser::expect(std::string_view word) {
  if (!accept(word)) unexpected(fmt::format("\"{}\"", word));
}

const Token& ExpressionParser::expect(TokenKind kind, std::string_view what) {
  if (peek().kind != kind) unexpected(what);
  return next();
}

void ExpressionParser::unexpected(std::string_view wanted) const {
  line_ = peek().line;
  fault("found \"{}\"; expected {}.", peek().text, wanted);
}

Value ExpressionParser::name() { return Value::string(expect(TokenKind::name, "a name").text); }

Nesting ExpressionParser::nest() { return {depth_, deepest_brackets, "tags and brackets nest"}; }

Expression ExpressionParser::make(Form form, Value value) const {
  return {form, line_, std::move(value)};
}

Expression ExpressionParser::wrap(Form form, Expression operand, Value value) const {
  Expression result = make(form, std::move(value));
  attach(result, std::move(operand));
  return result;
}

Expression ExpressionParser::join(Form form, Expression left, Expression right) const {
  Expression result = wrap(form, std::move(left));
  attach(result, std::move(right));
  return result;
}

Expression ExpressionParser::expressions(bool conditional) {
  Expression first = conditional ? expression() : disjunction();
  if (!sees(",")) return first;
  Expression tuple = wrap(Form::tuple, std::move(first));
  while (accept(",") && !sees(")") && peek().kind != TokenKind::close_print &&
         peek().kind != TokenKind::close_tag) {
    attach(tuple, conditional ? expression() : disjunction());
  }
  return tuple;
}

Expression ExpressionParser::expression() {
  Expression result = disjunction();
  while (accept("if")) {
    const Nesting nesting = nest();
    result = join(Form::conditional, disjunction(), std::move(result));
    attach(result, accept("else") ? expression() : make(Form::constant));
  }
  return result;
}

Expression ExpressionParser::disjunction() {
  Expression left = conjunction();
  while (accept("or")) left = join(Form::disjunction, std::move(left), conjunction());
  return left;
}

Expression ExpressionParser::conjunction() {
  Expression left = negation();
  while (accept("and")) left = join(Form::conjunction, std::move(left), negation());
  return left;
}

Expression ExpressionParser::negation() {
  if (!accept("not")) return comparison();
  const Nesting nesting = nest();
  return wrap(Form::negation, negation());
}

Expression ExpressionParser::comparison() {
  Expression chain = wrap(Form::comparison, arithmetic(1));
  while (const auto op = accept_infix(*this, 0)) {
    attach(chain, wrap(Form::binary, arithmetic(1)));
    chain.operands.back().op = *op;
  }
  return chain.operands.size() > 1 ? std::move(chain) : std::move(chain.operands[0]);
}

Expression ExpressionParser::arithmetic(int level) {
  if (level > tightest_level) return unary(true);
  Expression left = arithmetic(level + 1);
  while (const auto op = accept_infix(*this, level)) {
    left = join(Form::binary, std::move(left), arithmetic(level + 1));
    left.op = *op;
  }
  return left;
}

Expression ExpressionParser::unary(bool with_filters) {
  const Nesting nesting = nest();
  Expression result = postfix(accept("-")   ? wrap(Form::negative, unary(false))
                              : accept("+") ? wrap(Form::positive, unary(false))
                                            : primary());
  while (with_filters && (sees("|") || sees("is") || sees("("))) {
    result = accept("|")    ? filter(std::move(result))
             : accept("is") ? test(std::move(result))
                            : with_arguments(wrap(Form::call, std::move(result)));
  }
  return result;
}

Expression ExpressionParser::primary() {
  if (accept("true") || accept("True")) return make(Form::constant, true);
  if (accept("false") || accept("False")) return make(Form::constant, false);
  if (accept("none") || accept("None")) return make(Form::constant, Value::none());
  if (accept("[")) return collection(Form::list, "]");
  if (accept("{")) return collection(Form::dict, "}");
  if (accept("(")) {
    Expression inner = sees(")") ? make(Form::tuple) : expressions();
    expect(")");
    return inner;
  }
  if (peek().kind == TokenKind::name) return make(Form::variable, name());
  if (peek().kind != TokenKind::string) return number();
  std::string text;
  while (peek().kind == TokenKind::string) text += next().text;
  return make(Form::constant, Value::string(text));
}

Expression ExpressionParser::number() {
  const bool is_real = peek().kind == TokenKind::real;
  const std::string& digits = (is_real ? next() : expect(TokenKind::integer, "a value")).text;
  if (is_real) return make(Form::constant, read_real(digits).value());
  const std::optional<int64_t> whole = read_integer(digits, 0);
  if (!whole) fault("\"{}\" is not a number.", digits);
  return make(Form::constant, *whole);
}

Expression ExpressionParser::collection(Form form, std::string_view close) {
  Expression result = make(form);
  while (!sees(close)) {
    attach(result, expression());
    if (form == Form::dict) {
      expect(":");
      attach(result, expression());
    }
    if (!accept(",")) break;
  }
  expect(close);
  return result;
}

Expression ExpressionParser::postfix(Expression subject) {
  while (true) {
    if (accept(".")) {
      subject = peek().kind == TokenKind::integer
                    ? join(Form::item, std::move(subject), number())
                    : wrap(Form::attribute, std::move(subject), name());
    } else if (accept("[")) {
      subject = subscript(std::move(subject));
      expect("]");
    } else if (sees("(")) {
      subject = with_arguments(wrap(Form::call, std::move(subject)));
    } else {
      return subject;
    }
  }
}

Expression ExpressionParser::subscript(Expression subject) {
  const auto bound = [&] {
    return sees(":") || sees("]") ? make(Form::constant, Value::none()) : expression();
  };
  Expression result = join(Form::item, std::move(subject), sees(":") ? bound() : expression());
  if (accept(":")) {
    result.form = Form::slice;
    attach(result, bound());
    attach(result, accept(":") ? bound() : make(Form::constant, Value::none()));
  }
  return result;
}

Expression ExpressionParser::filter(Expression subject) {
  return with_arguments(wrap(Form::filter, std::move(subject), name()));
}

Expression ExpressionParser::test(Expression subject) {
  const bool negated = accept("not");
  Expression result = wrap(Form::test, std::move(subject), name());
  const bool value_follows =
      (peek().kind >= TokenKind::name && peek().kind <= TokenKind::real) || sees("[") || sees("{");
  if (value_follows && !sees("else") && !sees("or") && !sees("and")) {
    attach(result, postfix(primary()));
  } else {
    result = with_arguments(std::move(result));
  }
  return negated ? wrap(Form::negation, std::move(result)) : std::move(result);
}

Expression ExpressionParser::with_arguments(Expression call) {
  if (!accept("(")) return call;
  while (!sees(")")) {
    if (accept("*")) {
      attach(call, wrap(Form::spread, expression()));
    } else if (accept("**")) {
      attach(call, wrap(Form::spread_named, expression()));
    } else if (sees("=", 1)) {
      Value keyword = name();
      next();
      attach(call, wrap(Form::keyword, expression(), std::move(keyword)));
    } else {
      attach(call, expression());
    }
    if (!accept(",")) break;
  }
  expect(")");
  return call;
}

}  // namespace weft::jinja
