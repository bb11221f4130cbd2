#include "weft/chat/jinja/interpreter.h"

#include <algorithm>
#include <span>

#include "weft/base/error.h"
#include "weft/chat/jinja/builtins.h"
#include "weft/chat/jinja/fault.h"
#include "weft/chat/jinja/printing.h"
#include "weft/chat/jinja/template.h"

namespace weft::jinja {
namespace {

/// Counts nested expressions and bodies. The limit keeps the stack under a megabyte.
constexpr int deepest_recursion = 600;

const Value loop_name = Value::string("loop");
const Value caller_name = Value::string("caller");
const Value varargs_name = Value::string("varargs");
const Value kwargs_name = Value::string("kwargs");
const Value block_name = Value::string("the block");  // No variable can have this name.

/// Each loop iteration, macro call and block has its own scope; `if` does not.
struct Scope {
  std::shared_ptr<Scope> outer;
  Entries variables;
};
using ScopePtr = std::shared_ptr<Scope>;

ScopePtr inside(const ScopePtr& outer) { return std::make_shared<Scope>(Scope{outer, {}}); }

enum class Flow { onward, stop_loop, next_item };

/// Removes the argument of that name, if there is one.
std::optional<Value> take(Entries& named, const Value& name) {
  const auto found =
      std::ranges::find_if(named, [&](const auto& entry) { return equal(entry.first, name); });
  if (found == named.end()) return {};
  Value value = std::move(found->second);
  named.erase(found);
  return value;
}

/// Gives a macro's scope its arguments, and returns the parameters that need their defaults.
std::vector<const Expression*> bind_parameters(const Statement& macro, Arguments given,
                                               Scope& scope) {
  const auto parameters = std::span(macro.expressions).subspan(1);
  Items& positional = given.positional;
  spend((parameters.size() + 1) * (given.named.size() + 1) * step_cost);
  std::vector<const Expression*> missing;
  for (size_t index = 0; index < parameters.size(); ++index) {
    const Value& name = parameters[index].value;
    const auto value = index < positional.size() ? positional[index] : take(given.named, name);
    assign(scope.variables, name, value.value_or(Value::undefined(name)));
    if (!value) missing.push_back(&parameters[index]);
  }
  positional.erase(positional.begin(),
                   positional.begin() + std::min(positional.size(), parameters.size()));
  if (macro.takes_caller) {
    assign(scope.variables, caller_name,
           take(given.named, caller_name).value_or(Value::undefined(caller_name)));
  }
  if ((!macro.takes_varargs && !positional.empty()) ||
      (!macro.takes_kwargs && !given.named.empty())) {
    fault("the macro \"{}\" does not take these arguments.",
          macro.action == Action::macro ? macro.expressions[0].value.bytes() : "caller");
  }
  if (macro.takes_varargs) assign(scope.variables, varargs_name, {positional, Kind::tuple});
  if (macro.takes_kwargs) assign(scope.variables, kwargs_name, Value::dict(given.named));
  return missing;
}

/// The state of one rendering.
class Interpreter {
 public:
  int line() const { return line_; }

  Flow run(const Body& body, const ScopePtr& scope, Text& out) {
    const Nesting nesting = nest();
    for (const Statement& statement : body) {
      line_ = statement.line;
      if (const Flow flow = run(statement, scope, out); flow != Flow::onward) return flow;
    }
    return Flow::onward;
  }

 private:
  Nesting nest() {
    spend(step_cost);
    return {depth_, deepest_recursion, "the template recurses"};
  }

  Flow run(const Statement& statement, const ScopePtr& scope, Text& out) {
    const std::vector<Expression>& parts = statement.expressions;
    switch (statement.action) {
      case Action::print: print(out, evaluate(parts[0], scope)); break;
      case Action::branch:
        for (size_t index = 0; index < statement.bodies.size(); ++index) {
          if (index == parts.size() || evaluate(parts[index], scope).truthy()) {
            return run(statement.bodies[index], scope, out);
          }
        }
        break;
      case Action::loop: return loop(statement, evaluate(parts[1], scope), 0, scope, out);
      case Action::stop_loop: return Flow::stop_loop;
      case Action::next_item: return Flow::next_item;
      case Action::set:
        store(parts[0],
              statement.bodies.empty() ? evaluate(parts[1], scope) : capture(statement, scope),
              scope);
        break;
      case Action::filter: out.append(capture(statement, scope).text()); break;
      case Action::with: {
        const ScopePtr inner = inside(scope);
        for (size_t index = 0; index < parts.size(); index += 2) {
          store(parts[index], evaluate(parts[index + 1], scope), inner);
        }
        return run(statement.bodies[0], inner, out);
      }
      case Action::generation: {
        Text text;
        run(statement.bodies[0], inside(scope), text);
        out.append_tagged(text, generation_blocks_++);
        break;
      }
      case Action::macro: store(parts[0], macro(statement, scope), scope); break;
      case Action::call: print(out, call(parts[0], scope, macro(statement, scope))); break;
    }
    return Flow::onward;
  }

  /// Renders a block, and applies its filters to the output.
  Value capture(const Statement& statement, const ScopePtr& scope) {
    const ScopePtr inner = inside(scope);
    Text text;
    run(statement.bodies[0], inner, text);
    assign(inner->variables, block_name.borrowed(), std::move(text));
    return evaluate(statement.expressions.back(), inner);
  }

  Flow loop(const Statement& statement, const Value& subject, int depth, const ScopePtr& scope,
            Text& out) {
    const std::vector<Expression>& parts = statement.expressions;
    const auto enter = [&](const Value& item) {
      ScopePtr inner = inside(scope);
      inner->variables.reserve(4);
      store(parts[0], item, inner);
      return inner;
    };
    const auto items = std::make_shared<LoopItems>(subject.iterate(), depth);
    const std::unique_ptr<LoopItems, decltype([](LoopItems* done) { done->finish(); })> running(
        items.get());
    if (parts.size() > 2) {
      items->accepts = [&](const Value& item) { return evaluate(parts[2], enter(item)).truthy(); };
    }
    if (statement.recursive) {
      items->recurse = [&](const Arguments& given) -> Value {
        Text text;
        loop(statement, given.bind({"iterable"})[0], depth + 1, scope, text);
        return text;
      };
    }
    // Jinja runs `else` unless some iteration has reached the end of the body.
    bool completed = false;
    for (int64_t index = 0; items->has(index); ++index) {
      spend(4 * step_cost);
      const Value item = items->chosen[index];
      const ScopePtr inner = enter(item);
      assign(inner->variables, loop_name.borrowed(), Loop{items, index});
      const Flow flow = run(statement.bodies[0], inner, out);
      if (flow == Flow::stop_loop) break;
      completed = completed || flow == Flow::onward;
    }
    if (completed || statement.bodies.size() == 1) return Flow::onward;
    return run(statement.bodies[1], inside(scope), out);
  }

  void store(const Expression& target, Value value, const ScopePtr& scope) {
    if (target.form == Form::variable) {
      assign(scope->variables, target.value, std::move(value));
    } else if (target.form == Form::attribute) {
      assign(evaluate(target.operands[0], scope).attributes(), target.value, std::move(value));
    } else {
      const Items items = value.iterate();
      if (items.size() != target.operands.size()) {
        fault("found {} values to unpack; expected {}.", items.size(), target.operands.size());
      }
      for (size_t index = 0; index < items.size(); ++index) {
        store(target.operands[index], items[index], scope);
      }
    }
  }

  /// The scope owns the macro, so the macro keeps only a weak pointer to the scope.
  Value macro(const Statement& definition, const ScopePtr& scope) {
    return Value::function(
        [this, &definition, home = std::weak_ptr(scope)](const Arguments& given) {
          if (home.expired()) unsupported("calling a macro outside the block that defines it");
          return call_macro(definition, inside(home.lock()), given);
        });
  }

  Value call_macro(const Statement& definition, const ScopePtr& scope, Arguments given) {
    for (const Expression* parameter : bind_parameters(definition, std::move(given), *scope)) {
      assign(scope->variables, parameter->value, evaluate(*parameter, scope));
    }
    Text text;
    run(definition.bodies[0], scope, text);
    return text;
  }

  Value look_up(const Value& name, const ScopePtr& innermost) {
    for (const Scope* scope = innermost.get(); scope != nullptr; scope = scope->outer.get()) {
      if (const Value* value = find(scope->variables, name)) return *value;
    }
    return global_function(name, namespaces_);
  }

  Value evaluate(const Expression& node, const ScopePtr& scope) {
    const Nesting nesting = nest();
    line_ = node.line;
    const auto operand = [&](size_t index) { return evaluate(node.operands[index], scope); };
    switch (node.form) {
      case Form::constant: return node.value;
      case Form::variable: return look_up(node.value, scope);
      case Form::block: return look_up(block_name, scope);
      case Form::keyword:
      case Form::spread:
      case Form::spread_named: return operand(0);
      case Form::attribute: return get_attribute(operand(0), node.value);
      case Form::negative: return operate(Operator::multiply, as_number(operand(0)), -1);
      case Form::positive: return operate(Operator::multiply, as_number(operand(0)), 1);
      case Form::negation: return !operand(0).truthy();
      case Form::conditional: return operand(operand(0).truthy() ? 1 : 2);
      case Form::conjunction:
      case Form::disjunction: {
        Value left = operand(0);
        return left.truthy() == (node.form == Form::disjunction) ? left : operand(1);
      }
      case Form::item: {
        const Value object = operand(0);
        return get_item(object, operand(1));
      }
      case Form::binary: {
        Value left = operand(0);
        const Value right = operand(1);
        const bool joins = node.op == Operator::add || node.op == Operator::concatenate;
        // Most templates have chains of +, so append in place to avoid copying.
        Text* sum = joins && right.is(Kind::string) ? left.unshared_text() : nullptr;
        if (sum == nullptr) return operate(node.op, left, right);
        sum->append(right.text());
        return left;
      }
      case Form::comparison: return compare(node, scope);
      case Form::call: return call(node, scope);
      case Form::filter:
      case Form::test: {
        const Value subject = operand(0);
        const Arguments given = arguments(node, scope);
        if (node.form == Form::test) return apply_test(node.value.bytes(), subject, given);
        return apply_filter(node.value.bytes(), subject, given);
      }
      default: return collect(node, scope);
    }
  }

  static Value as_number(Value number) {
    if (!number.is_number()) number.expected("a number after the sign");
    return number;
  }

  /// Evaluates the forms that need all their operands at once.
  Value collect(const Expression& node, const ScopePtr& scope) {
    Items items;
    for (const Expression& operand : node.operands) items.push_back(evaluate(operand, scope));
    if (node.form == Form::slice) return get_slice(items[0], items[1], items[2], items[3]);
    if (node.form != Form::dict) {
      return {std::move(items), node.form == Form::list ? Kind::list : Kind::tuple};
    }
    Entries entries;
    for (size_t at = 0; at < items.size(); at += 2) assign(entries, items[at], items[at + 1]);
    return Value::dict(std::move(entries));
  }

  bool compare(const Expression& chain, const ScopePtr& scope) {
    Value left = evaluate(chain.operands[0], scope);
    for (const Expression& link : std::span(chain.operands).subspan(1)) {
      Value right = evaluate(link.operands[0], scope);
      if (!operate(link.op, left, right).truthy()) return false;
      left = std::move(right);
    }
    return true;
  }

  Arguments arguments(const Expression& call, const ScopePtr& scope) {
    Arguments result;
    const auto add_named = [&](const Value& name, const Value& value) {
      if (!name.is_string()) name.expected("the name of an argument");
      if (find(result.named, name) != nullptr) {
        fault("the argument \"{}\" is given twice.", name.bytes());
      }
      result.named.emplace_back(name, value);
    };
    for (const Expression& argument : std::span(call.operands).subspan(1)) {
      Value value = evaluate(argument, scope);
      if (argument.form == Form::keyword) {
        add_named(argument.value, value);
      } else if (argument.form == Form::spread_named) {
        for (const auto& [name, each] : value.entries()) add_named(name, each);
      } else if (argument.form == Form::spread) {
        std::ranges::move(value.iterate(), std::back_inserter(result.positional));
      } else {
        result.positional.push_back(std::move(value));
      }
    }
    line_ = call.line;
    return result;
  }

  /// A call block passes its body as `caller`.
  Value call(const Expression& node, const ScopePtr& scope, const Value& caller = {}) {
    const auto given = [&] {
      Arguments result = arguments(node, scope);
      if (caller.is_defined()) assign(result.named, caller_name, caller);
      return result;
    };
    const Expression& callee = node.operands[0];
    if (callee.form != Form::attribute) return evaluate(callee, scope).call(given());
    const Value object = evaluate(callee.operands[0], scope);
    const std::string& name = callee.value.bytes();
    if (has_method(object, name)) return call_method(object, name, given());
    const Value function = get_attribute(object, callee.value);
    if (!function.is_defined()) {
      fault("{} has no method \"{}\" that a template may call.", object.kind_name(), name);
    }
    return function.call(given());
  }

  int line_ = 1;
  int depth_ = 0;
  int generation_blocks_ = 0;
  Namespaces namespaces_;
};

}  // namespace

Text interpret(const Body& body, Entries variables, std::string_view name) {
  const Budget budget;
  Interpreter interpreter;
  Text out;
  try {
    interpreter.run(body, std::make_shared<Scope>(nullptr, std::move(variables)), out);
  } catch (const Runaway& error) {
    throw RunawayTemplate(fmt::format("{}, line {}: {}", name, interpreter.line(), error.what()));
  } catch (const Fault& error) {
    reject("{}, line {}: {}", name, interpreter.line(), error.what());
  }
  return out;
}

}  // namespace weft::jinja
