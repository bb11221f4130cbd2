#include <algorithm>
#include <set>

#include "weft/chat/jinja/builtins.h"
#include "weft/chat/jinja/fault.h"
#include "weft/chat/jinja/operators.h"
#include "weft/chat/jinja/printing.h"
#include "weft/chat/jinja/tables.h"

namespace weft::jinja {
namespace {

const Table string_methods = [] {
  Table all = string_cutting_methods();
  all.merge(string_inspecting_methods());
  return all;
}();

const std::set<std::string_view> unsupported_string_methods = {"encode", "isidentifier",
                                                               "maketrans", "translate"};

Value marked_safe(const Value& result) {
  if (result.is_string()) return {result.text(), Kind::markup};
  if (!result.is_indexed()) return result;
  Items parts = result.items();
  for (Value& part : parts) part = marked_safe(part);
  return {std::move(parts), result.kind()};
}

/// The methods of a safe string (Markup) escape what they insert, and return safe strings.
Value markup_method(const Value& self, std::string_view name, Arguments arguments) {
  if (name.starts_with("format")) unsupported("a safe string as a format");
  Items& given = arguments.positional;
  if (name == "join" && given.size() == 1) {
    Items items = given[0].iterate();
    for (Value& item : items) item = escape_html(item);
    given[0] = std::move(items);
  } else if (given.size() > 1 &&
             (name == "replace" || name == "center" || name.ends_with("just"))) {
    given[1] = escape_html(given[1]);
  }
  return marked_safe(call_method(self.text(), name, arguments));
}

Value dict_method(const Value& self, std::string_view name, const Arguments& arguments) {
  if (name == "get") {
    const Items given = arguments.bind({"key", "default"});
    if (const Value* found = find(self.entries(), given[0])) return *found;
    return arguments.positional.size() > 1 ? given[1] : Value::none();
  }
  if (name == "fromkeys") {
    const Items given = arguments.bind({"iterable", "value"});
    Entries entries;
    for (const Value& key : given[0].iterate())
      assign(entries, key, given[1].or_else(Value::none()));
    return Value::dict(std::move(entries));
  }
  arguments.bind({});
  if (name == "copy") return self;
  Items items;
  for (const auto& [key, value] : self.entries()) {
    items.push_back(name == "keys"     ? key
                    : name == "values" ? value
                                       : Value(Items{key, value}, Kind::tuple));
  }
  return {std::move(items), Kind::view};
}

Value list_method(const Value& self, std::string_view name, const Arguments& arguments) {
  if (name == "copy") return self;
  const Items given = arguments.bind({"value", "start", "stop"});
  const auto matches = [&](const Value& item) { return equal(item, given[0]); };
  const Items& items = self.items();
  if (name == "count") return std::ranges::count_if(items, matches);
  const auto place = [&](const Value& bound) {
    const int64_t size = std::ssize(items);
    const int64_t index = bound.integer();
    return items.begin() + std::clamp<int64_t>(index < 0 ? index + size : index, 0, size);
  };
  const auto begin = place(given[1].or_else(0));
  const auto end = std::max(begin, place(given[2].or_else(items.size())));
  const auto found = std::find_if(begin, end, matches);
  if (found == end) fault("index() does not find its value in the list.");
  return found - items.begin();
}

Value loop_method(const Loop& loop, std::string_view name, const Items& given) {
  if (name == "changed") return loop.items->changed({given, Kind::tuple});
  if (given.empty()) fault("cycle needs some items.");
  return given[loop.index % given.size()];
}

}  // namespace

bool has_method(const Value& object, std::string_view name) {
  if (object.is_string()) {
    return string_methods.contains(name) || unsupported_string_methods.contains(name);
  }
  if (object.is(Kind::dict)) {
    return name == "get" || name == "items" || name == "keys" || name == "values" ||
           name == "copy" || name == "fromkeys";
  }
  if (object.is(Kind::loop)) return name == "cycle" || name == "changed";
  return object.is_indexed() &&
         (name == "count" || name == "index" || (name == "copy" && object.is(Kind::list)));
}

Value call_method(const Value& object, std::string_view name, const Arguments& arguments) {
  if (!has_method(object, name)) object.expected(fmt::format("something with \"{}\"", name));
  if (object.is(Kind::dict)) return dict_method(object, name, arguments);
  if (object.is_indexed()) return list_method(object, name, arguments);
  if (object.is(Kind::loop)) return loop_method(object.loop(), name, arguments.positional);
  if (object.is(Kind::markup)) return markup_method(object, name, arguments);
  const auto method = string_methods.find(name);
  if (method == string_methods.end()) unsupported(fmt::format("the method \"{}\"", name));
  return method->second(object, arguments);
}

}  // namespace weft::jinja
