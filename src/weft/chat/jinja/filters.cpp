#include <set>

#include "weft/chat/jinja/builtins.h"
#include "weft/chat/jinja/fault.h"
#include "weft/chat/jinja/operators.h"
#include "weft/chat/jinja/tables.h"

namespace weft::jinja {
namespace {

Value with_default(const Value& subject, const Arguments& arguments) {
  const Items given = arguments.bind({"default_value", "boolean"});
  if (given[1].truthy() ? subject.truthy() : subject.is_defined()) return subject;
  return arguments.positional.empty() ? given[0].or_else(Text()) : given[0];
}

Value attribute(const Value& subject, const Arguments& arguments) {
  return get_own_attribute(subject, arguments.bind({"name"})[0]);
}

const Table filters = [] {
  Table all = {{"attr", attribute}, {"d", with_default}, {"default", with_default}};
  all.merge(number_filters());
  all.merge(sequence_filters());
  all.merge(text_filters());
  return all;
}();

const std::set<std::string_view> unsupported_filters = {"pprint", "random", "striptags", "urlize"};

}  // namespace

bool has_filter(std::string_view name) {
  return filters.contains(name) || unsupported_filters.contains(name);
}

Value apply_filter(std::string_view name, const Value& subject, const Arguments& arguments) {
  spend(step_cost);
  if (const auto filter = filters.find(name); filter != filters.end()) {
    return filter->second(subject, arguments);
  }
  if (has_filter(name)) unsupported(fmt::format("the filter \"{}\"", name));
  fault("Jinja has no filter \"{}\". Check its spelling.", name);
}

}  // namespace weft::jinja
