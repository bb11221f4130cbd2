#include <map>

#include "weft/chat/jinja/builtins.h"
#include "weft/chat/jinja/casing.h"
#include "weft/chat/jinja/fault.h"
#include "weft/chat/jinja/operators.h"
#include "weft/chat/jinja/printing.h"

namespace weft::jinja {
namespace {

const std::map<std::string_view, Kind> kind_tests = {
    {"undefined", Kind::undefined}, {"none", Kind::none},  {"boolean", Kind::boolean},
    {"integer", Kind::integer},     {"float", Kind::real}, {"mapping", Kind::dict},
    {"escaped", Kind::markup},
};

const std::map<std::string_view, Operator> comparisons = {
    {"==", Operator::equal},
    {"eq", Operator::equal},
    {"equalto", Operator::equal},
    {"!=", Operator::unequal},
    {"ne", Operator::unequal},
    {"<", Operator::less},
    {"lt", Operator::less},
    {"lessthan", Operator::less},
    {"<=", Operator::at_most},
    {"le", Operator::at_most},
    {">", Operator::greater},
    {"gt", Operator::greater},
    {"greaterthan", Operator::greater},
    {">=", Operator::at_least},
    {"ge", Operator::at_least},
    {"in", Operator::in},
};

bool leaves(const Value& number, const Value& divisor, int rest) {
  return equal(operate(Operator::remainder, number, divisor), rest);
}

bool is_sequence(const Value& value) {
  return !value.is_defined() || value.is_string() || value.is_indexed() || value.is(Kind::dict);
}

bool is_iterable(const Value& value) {
  return is_sequence(value) || value.has_items() || value.is(Kind::loop);
}

bool is_callable(const Value& value) {
  return !value.is_defined() || value.is(Kind::function) || value.is(Kind::loop);
}

bool has_test(std::string_view name);

const std::map<std::string_view, bool (*)(const Value&)> plain_tests = {
    {"defined", [](const Value& it) { return it.is_defined(); }},
    {"string", [](const Value& it) { return it.is_string(); }},
    {"number", [](const Value& it) { return it.is_number(); }},
    {"true", [](const Value& it) { return it.is(Kind::boolean) && it.truthy(); }},
    {"false", [](const Value& it) { return it.is(Kind::boolean) && !it.truthy(); }},
    {"sequence", is_sequence},
    {"iterable", is_iterable},
    {"callable", is_callable},
    {"even", [](const Value& it) { return leaves(it, 2, 0); }},
    {"odd", [](const Value& it) { return leaves(it, 2, 1); }},
    {"lower", [](const Value& it) { return has_casing(to_text(it).bytes(), Casing::lower); }},
    {"upper", [](const Value& it) { return has_casing(to_text(it).bytes(), Casing::upper); }},
    {"filter", [](const Value& it) { return it.is_string() && has_filter(it.bytes()); }},
    {"test", [](const Value& it) { return it.is_string() && has_test(it.bytes()); }},
};

bool is_same(const Value& left, const Value& right) {
  if (left.kind() != right.kind()) return false;
  if (left.is(Kind::dict) || left.is(Kind::name_space) || left.is(Kind::list)) {
    return left.is_same_object(right);
  }
  if (!equal(left, right)) return false;
  if (left.is(Kind::none) || left.is(Kind::boolean)) return true;
  // In Python, whether two such values are the same object depends on interning.
  unsupported(fmt::format("the test \"sameas\" on {}", left.kind_name()));
}

bool has_test(std::string_view name) {
  return kind_tests.contains(name) || comparisons.contains(name) || plain_tests.contains(name) ||
         name == "sameas" || name == "divisibleby";
}

bool plain_test(std::string_view name, const Value& subject) {
  if (const auto test = plain_tests.find(name); test != plain_tests.end()) {
    return test->second(subject);
  }
  const auto test = kind_tests.find(name);
  if (test == kind_tests.end()) fault("Jinja has no test \"{}\". Check its spelling.", name);
  return subject.is(test->second);
}

}  // namespace

bool apply_test(std::string_view name, const Value& subject, const Arguments& arguments) {
  spend(step_cost);
  const auto comparison = comparisons.find(name);
  if (comparison == comparisons.end() && name != "sameas" && name != "divisibleby") {
    const bool passes = plain_test(name, subject);
    arguments.bind({});
    return passes;
  }
  if (arguments.positional.size() != 1) fault("the test \"{}\" needs one argument.", name);
  const Value& other = arguments.positional[0];
  if (name == "sameas") return is_same(subject, other);
  if (name == "divisibleby") return leaves(subject, other, 0);
  return operate(comparison->second, subject, other).truthy();
}

}  // namespace weft::jinja
