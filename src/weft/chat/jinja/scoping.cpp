#include <set>

#include "weft/chat/jinja/syntax.h"

namespace weft::jinja {
namespace {

/// The names that one scope mentions directly, not counting its nested scopes.
class Frame {
 public:
  explicit Frame(const Frame* outer) : outer_(outer) {}

  void hide_within(Body& body) {
    scan(body, false);
    descend(body);
    body.insert(body.begin(), std::make_move_iterator(hiders_.begin()),
                std::make_move_iterator(hiders_.end()));
  }

 private:
  bool knows(const std::string& name) const {
    return names_.contains(name) || (outer_ != nullptr && outer_->knows(name));
  }

  void read(const Expression& node) {
    if (node.form == Form::variable) names_.insert(node.value.bytes());
    for (const Expression& operand : node.operands) read(operand);
  }

  void write(const Expression& target, bool conditional) {
    if (target.form == Form::tuple) {
      for (const Expression& part : target.operands) write(part, conditional);
    } else if (target.form == Form::variable && !conditional && !knows(target.value.bytes())) {
      const Expression nothing{Form::constant, target.line, Value::undefined(target.value)};
      hiders_.push_back({Action::set, target.line, {target, nothing}});
    }
    read(target);
  }

  void scan(const Body& body, bool conditional) {
    for (const Statement& statement : body) {
      const std::vector<Expression>& parts = statement.expressions;
      if (statement.action == Action::set || statement.action == Action::macro) {
        if (statement.bodies.empty()) read(parts[1]);
        write(parts[0], conditional);
      } else if (statement.action == Action::loop || statement.action == Action::with) {
        for (size_t index = 1; index < parts.size(); index += 2) read(parts[index]);
      } else {
        for (const Expression& part : parts) read(part);
      }
      if (statement.action != Action::branch) continue;
      for (const Body& branch : statement.bodies) scan(branch, true);
    }
  }

  void descend(Body& body) {
    for (Statement& statement : body) {
      for (Body& inner : statement.bodies) {
        if (statement.action == Action::branch) {
          descend(inner);
          continue;
        }
        Frame frame(this);
        if (statement.action == Action::loop) frame.names_.insert("loop");
        for (const Expression& part : statement.expressions) {
          if (part.form == Form::keyword) frame.names_.insert(part.value.bytes());
          frame.read(part);
        }
        frame.hide_within(inner);
      }
    }
  }

  const Frame* outer_;
  std::set<std::string> names_;
  Body hiders_;
};

}  // namespace

void hide_names_until_set(Body& body) { Frame(nullptr).hide_within(body); }

}  // namespace weft::jinja
