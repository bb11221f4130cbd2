#include <map>

#include "weft/text/jinja/builtins.h"
#include "weft/text/jinja/fault.h"
#include "weft/text/jinja/operators.h"
#include "weft/text/jinja/printing.h"
#include "weft/text/jinja/unicode.h"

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

bool is_same(const Value& left, const Value& right) {
  if (left.kind() != right.kind()) return false;
  if (left.is(Kind::none) || left.is(Kind::boolean)) return equal(left, right);
  if (left.is(Kind::dict) || left.is(Kind::name_space)) return left.is_same_object(right);
  unsupported(fmt::format("the test \"sameas\" on {}", left.kind_name()));
}

bool is_all_in(const Value& subject, Casing casing, Casing opposite) {
  const Text text = to_text(subject);
  return recase(text, casing).bytes() == text.bytes() &&
         recase(text, opposite).bytes() != text.bytes();
}

bool plain_test(std::string_view name, const Value& subject) {
  if (name == "defined") return subject.is_defined();
  if (name == "string") return subject.is_string();
  if (name == "number") return subject.is_number();
  if (const auto test = kind_tests.find(name); test != kind_tests.end()) {
    return subject.is(test->second);
  }
  if (name == "true") return subject.is(Kind::boolean) && subject.truthy();
  if (name == "false") return subject.is(Kind::boolean) && !subject.truthy();
  const bool is_sequence = !subject.is_defined() || subject.is_string() || subject.is_indexed() ||
                           subject.is(Kind::dict);
  if (name == "sequence") return is_sequence;
  if (name == "iterable") return is_sequence || subject.has_items() || subject.is(Kind::loop);
  if (name == "callable") {
    return !subject.is_defined() || subject.is(Kind::function) || subject.is(Kind::loop);
  }
  if (name == "even") return leaves(subject, 2, 0);
  if (name == "odd") return leaves(subject, 2, 1);
  if (name == "lower") return is_all_in(subject, Casing::lower, Casing::upper);
  if (name == "upper") return is_all_in(subject, Casing::upper, Casing::lower);
  unsupported(fmt::format("the test \"{}\"", name));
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
