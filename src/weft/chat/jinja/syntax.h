#pragma once

#include <optional>
#include <string>
#include <vector>

#include "weft/chat/jinja/operators.h"
#include "weft/chat/jinja/value.h"

namespace weft::jinja {

/// The kind of an expression node. Each comment lists the node's operands.
enum class Form {
  constant,
  variable,
  list,          ///< the items
  tuple,         ///< the items
  dict,          ///< key, value, key, value…
  attribute,     ///< the object
  item,          ///< object, key
  slice,         ///< object, start, stop, step
  call,          ///< function, arguments…
  filter,        ///< subject, arguments…
  test,          ///< subject, arguments…
  keyword,       ///< a named argument's value
  spread,        ///< what `*` unpacks into arguments
  spread_named,  ///< the dict that `**` unpacks
  negative,      ///< the number
  positive,      ///< the number
  negation,      ///< the condition
  conjunction,   ///< left, right
  disjunction,   ///< left, right
  binary,        ///< left, right
  comparison,    ///< the first value, then a one-operand `binary` for each further value
  conditional,   ///< condition, then, else
  block,         ///< none; stands for what a set or filter block wrote
};

struct Expression {
  Form form = Form::constant;
  int line = 0;
  Value value;  ///< the constant, or else the name
  std::vector<Expression> operands;
  Operator op = Operator::add;
  int height = 0;
};

/// The kind of a statement. Each comment lists the statement's expressions.
enum class Action {
  print,       ///< the value
  branch,      ///< a condition for each body, except for a final `else`
  loop,        ///< target, items, and perhaps a filter; a second body is `else`
  stop_loop,   ///< none
  next_item,   ///< none
  set,         ///< target, value; a set block has a body
  filter,      ///< the filters, around `block`
  with,        ///< target, value, target, value…
  generation,  ///< none
  macro,       ///< the name, then a `keyword` with its default for each parameter
  call,        ///< the call, then the parameters of the body, as for a macro
};

struct Statement;
using Body = std::vector<Statement>;

struct Statement {
  Action action = Action::print;
  int line = 0;
  std::vector<Expression> expressions;
  std::vector<Body> bodies;
  bool recursive = false;  ///< for a loop

  // A macro takes these arguments only if its body uses them.
  bool takes_caller = false;
  bool takes_varargs = false;
  bool takes_kwargs = false;
};

/// Calls `visit` on every node, at any depth.
template <typename Visit>
void for_each_node(Expression& node, const Visit& visit) {
  visit(node);
  for (Expression& operand : node.operands) for_each_node(operand, visit);
}

template <typename Visit>
void for_each_statement(Body& body, const Visit& visit) {
  for (Statement& statement : body) {
    visit(statement);
    for (Body& inner : statement.bodies) for_each_statement(inner, visit);
  }
}

template <typename Visit>
void for_each_node(Body& body, const Visit& visit) {
  for_each_statement(body, [&](Statement& statement) {
    for (Expression& part : statement.expressions) for_each_node(part, visit);
  });
}

/// After a Fault, `line` says where it was.
Body parse(std::string_view source, int& line);

/// In Jinja, if a scope sets a name before reading it, the name is undefined from the start of the
/// scope, even if it was passed to the template. Nested loops and macros can observe this. This
/// pass inserts statements that set such names to undefined.
void hide_names_until_set(Body& body);

}  // namespace weft::jinja
