#include <algorithm>
#include <utility>

#include "weft/chat/jinja/expression_parser.h"

namespace weft::jinja {
namespace {

class StatementParser {
 public:
  StatementParser(std::string_view source, int& line) : in_(tokenize(source, line), line) {}

  /// Reads up to a tag named in `ends`, and stops before that name. The last of `ends` is the
  /// closing tag.
  Body body(std::initializer_list<std::string_view> ends) {
    const Nesting nesting = in_.nest();
    Body statements;
    while (true) {
      const Token& token = in_.next();
      if (token.kind == TokenKind::end) {
        if (ends.size() == 0) return statements;
        fault("the template ends early; expected \"{}\".", *std::rbegin(ends));
      }
      Statement statement{.line = token.line};
      if (token.kind == TokenKind::text) {
        statement.expressions.push_back(in_.make(Form::constant, Value::string(token.text)));
      } else if (token.kind == TokenKind::open_print) {
        statement.expressions.push_back(in_.expressions());
        in_.expect(TokenKind::close_print, "\"}}\"");
      } else if (std::ranges::any_of(ends, [&](auto end) { return in_.sees(end); })) {
        return statements;
      } else {
        tag(statement);
        close_tag();
      }
      statements.push_back(std::move(statement));
    }
  }

 private:
  void close_tag() { in_.expect(TokenKind::close_tag, "\"%}\""); }

  /// Reads a body from the end of its opening tag, and returns the name of the tag after it.
  std::string_view block(Statement& statement, std::initializer_list<std::string_view> ends) {
    in_.accept(":");
    close_tag();
    statement.bodies.push_back(body(ends));
    return in_.next().text;
  }

  /// Like `block`, but `in_loop` decides whether `break` and `continue` are allowed inside.
  std::string_view block(Statement& statement, std::initializer_list<std::string_view> ends,
                         bool in_loop) {
    const bool outside = std::exchange(in_loop_, in_loop);
    const std::string_view end = block(statement, ends);
    in_loop_ = outside;
    return end;
  }

  void tag(Statement& statement) {
    const std::string& name = in_.expect(TokenKind::name, "the name of a tag").text;
    if (name == "if") {
      branch(statement);
    } else if (name == "for") {
      loop(statement);
    } else if (name == "set") {
      set(statement);
    } else if (name == "macro") {
      macro(statement);
    } else if (name == "call") {
      call(statement);
    } else if (name == "print") {
      statement.expressions.push_back(in_.expression());
    } else if (name == "with") {
      with(statement);
    } else if (name == "generation") {
      statement.action = Action::generation;
      block(statement, {"endgeneration"}, false);
    } else if (name == "filter") {
      statement.action = Action::filter;
      statement.expressions.push_back(filters(in_.filter(in_.make(Form::block))));
      block(statement, {"endfilter"}, false);
    } else if (name == "break" || name == "continue") {
      if (!in_loop_) fault("\"{}\" must be directly inside a loop.", name);
      statement.action = name == "break" ? Action::stop_loop : Action::next_item;
    } else if (name == "include" || name == "import" || name == "from" || name == "extends") {
      fault("\"{}\" reads another file, which a template may not do. Paste its text in.", name);
    } else if (name.starts_with("end") || name == "else" || name == "elif") {
      fault("\"{}\" does not belong to the block that is open here.", name);
    } else {
      unsupported(fmt::format("the tag \"{}\"", name));
    }
  }

  void branch(Statement& statement) {
    statement.action = Action::branch;
    std::string_view end = "elif";
    while (end == "elif") {
      statement.expressions.push_back(in_.expressions(false));
      end = block(statement, {"elif", "else", "endif"});
    }
    if (end == "else") block(statement, {"endif"});
  }

  void loop(Statement& statement) {
    statement.action = Action::loop;
    statement.expressions.push_back(targets());
    in_.expect("in");
    statement.expressions.push_back(in_.expressions(false));
    if (in_.accept("if")) statement.expressions.push_back(in_.expression());
    statement.recursive = in_.accept("recursive");
    if (block(statement, {"else", "endfor"}, true) == "else") {
      block(statement, {"endfor"}, in_loop_ && !statement.recursive);
    }
  }

  void set(Statement& statement) {
    statement.action = Action::set;
    statement.expressions.push_back(targets());
    if (in_.accept("=")) {
      statement.expressions.push_back(in_.expressions());
    } else {
      statement.expressions.push_back(filters(in_.make(Form::block)));
      block(statement, {"endset"}, false);
    }
  }

  void with(Statement& statement) {
    statement.action = Action::with;
    while (in_.peek().kind != TokenKind::close_tag) {
      if (!statement.expressions.empty()) in_.expect(",");
      statement.expressions.push_back(targets());
      in_.expect("=");
      statement.expressions.push_back(in_.expression());
    }
    block(statement, {"endwith"});
  }

  void macro(Statement& statement) {
    statement.action = Action::macro;
    statement.expressions.push_back(in_.make(Form::variable, in_.name()));
    parameters(statement);
    macro_body(statement, "endmacro");
  }

  void call(Statement& statement) {
    statement.action = Action::call;
    statement.expressions.emplace_back();
    if (in_.sees("(")) parameters(statement);
    statement.expressions[0] = in_.expression();
    if (statement.expressions[0].form != Form::call) fault("\"call\" needs a call of a macro.");
    macro_body(statement, "endcall");
  }

  void parameters(Statement& statement) {
    in_.expect("(");
    while (!in_.accept(")")) {
      if (statement.expressions.size() > 1) in_.expect(",");
      const Value name = in_.name();
      Expression fallback =
          in_.accept("=") ? in_.expression() : in_.make(Form::constant, Value::undefined(name));
      statement.expressions.push_back(in_.wrap(Form::keyword, std::move(fallback), name));
    }
  }

  void macro_body(Statement& statement, std::string_view end) {
    block(statement, {end}, false);
    const auto take = [&](const Value& name, bool takes) {
      if (name.bytes() == "caller") statement.takes_caller = takes;
      if (name.bytes() == "varargs") statement.takes_varargs = takes;
      if (name.bytes() == "kwargs") statement.takes_kwargs = takes;
    };
    for_each_node(statement.bodies[0], [&](const Expression& node) {
      if (node.form == Form::variable) take(node.value, true);
    });
    for (const Expression& parameter : statement.expressions) {
      if (parameter.form == Form::keyword) take(parameter.value, false);
    }
  }

  Expression filters(Expression subject) {
    while (in_.accept("|")) subject = in_.filter(std::move(subject));
    return subject;
  }

  Expression targets() {
    Expression first = target();
    if (!in_.sees(",")) return first;
    Expression tuple = in_.wrap(Form::tuple, std::move(first));
    while (in_.accept(",") && !in_.sees(")")) tuple.operands.push_back(target());
    return tuple;
  }

  Expression target() {
    if (in_.accept("(")) {
      const Nesting nesting = in_.nest();
      Expression inner = targets();
      in_.expect(")");
      return inner;
    }
    Expression variable = in_.make(Form::variable, in_.name());
    if (!in_.accept(".")) return variable;
    return in_.wrap(Form::attribute, std::move(variable), in_.name());
  }

  ExpressionParser in_;
  bool in_loop_ = false;
};

}  // namespace

Body parse(std::string_view source, int& line) { return StatementParser(source, line).body({}); }

}  // namespace weft::jinja
