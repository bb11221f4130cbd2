#include <ctime>

#include "weft/chat/jinja/builtins.h"
#include "weft/chat/jinja/fault.h"
#include "weft/chat/jinja/printing.h"

namespace weft::jinja {
namespace {

/// The limit of Jinja's sandbox.
constexpr size_t longest_range = 100'000;

Value range(const Arguments& arguments) {
  const Items given = arguments.bind({"start", "stop", "step"});
  const size_t count = arguments.positional.size();
  const int64_t stop = given[count > 1 ? 1 : 0].integer();
  const int64_t step = count > 2 ? given[2].integer() : 1;
  if (step == 0 || !arguments.named.empty())
    fault("range takes integers, and its step must not be zero.");
  Items items;
  for (__int128_t at = count > 1 ? given[0].integer() : 0; step > 0 ? at < stop : at > stop;
       at += step) {
    if (items.size() == longest_range) {
      fault("a range has more than {} items. Use a shorter one.", longest_range);
    }
    items.emplace_back(static_cast<int64_t>(at));
  }
  return {std::move(items), Kind::range};
}

/// The entries that dict() and namespace() build from their arguments.
Entries entries_from(const Arguments& arguments) {
  if (arguments.positional.size() > 1) fault("expected at most one argument without a name.");
  Entries entries;
  for (const Value& start : arguments.positional) {
    if (start.is(Kind::dict)) {
      entries = start.entries();
      continue;
    }
    if (!start.is_defined()) start.expected("a dict");
    for (const Value& item : start.iterate()) {
      const Items pair = item.iterate();
      if (pair.size() != 2) item.expected("a key and a value");
      assign(entries, pair[0], pair[1]);
    }
  }
  for (const auto& [name, value] : arguments.named) assign(entries, name, value);
  return entries;
}

Value dict(const Arguments& arguments) { return Value::dict(entries_from(arguments)); }

Value raise_exception(const Arguments& arguments) {
  fault("the template refuses this chat: {}", to_text(arguments.bind({"message"})[0]).bytes());
}

std::tm local_time() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  return local;
}

/// Python expands %z, %Z, %:z and %f itself. Its time has no zone, and ours has no microseconds.
std::string without_python_fields(std::string_view format) {
  spend(format.size());
  std::string result;
  for (size_t at = 0; (at = format.find('%')) != std::string::npos;) {
    const std::string_view field = format.substr(at, format.substr(at).starts_with("%:z") ? 3 : 2);
    result += format.substr(0, at);
    if (field != "%z" && field != "%Z" && field != "%:z")
      result += field == "%f" ? "000000" : field;
    format.remove_prefix(at + field.size());
  }
  return result += format;
}

Value format_time(const std::tm& time, const Arguments& arguments) {
  const std::string format = without_python_fields(arguments.bind({"format"})[0].bytes());
  check_size(format.size(), 16);
  std::string text(format.size() * 16 + 256, '\0');
  spend(text.size());
  text.resize(std::strftime(text.data(), text.size(), format.c_str(), &time));
  return Text(std::move(text));
}

Value joiner(const Arguments& arguments) {
  const Value separator = arguments.bind({"sep"})[0].or_else(Value::string(", "));
  return Value::function(
      [separator, used = false](const Arguments& given) mutable {
        given.bind({});
        return std::exchange(used, true) ? separator : Text();
      },
      separator);
}

Value cycler(const Arguments& arguments, Entries& attributes) {
  if (arguments.positional.empty() || !arguments.named.empty()) fault("cycler needs some items.");
  const Value items(arguments.positional, Kind::tuple);
  const auto position = std::make_shared<int64_t>();
  const auto move_to = [items, position, &attributes](int64_t index) {
    *position = index % items.length();
    assign(attributes, Value::string("pos"), *position);
    assign(attributes, Value::string("current"), items.items()[*position]);
  };
  const auto next = [items, position, move_to](const Arguments&) {
    const int64_t index = *position;
    move_to(index + 1);
    return items.items()[index];
  };
  const auto reset = [move_to](const Arguments&) {
    move_to(0);
    return Value::none();
  };
  attributes = {{Value::string("items"), items},
                {Value::string("next"), Value::function(next, items)},
                {Value::string("reset"), Value::function(reset, items)}};
  move_to(0);
  return Value::name_space(attributes);
}

}  // namespace

Value strftime_now(const std::optional<std::tm>& now) {
  return Value::function(
      [now](const Arguments& given) { return format_time(now ? *now : local_time(), given); });
}

Value global_function(const Value& name, Namespaces& namespaces) {
  const std::string& word = name.bytes();
  if (word == "range") return Value::function(range);
  if (word == "dict") return Value::function(dict);
  if (word == "joiner") return Value::function(joiner);
  if (word == "raise_exception") return Value::function(raise_exception);
  if (word == "namespace") {
    return Value::function([&namespaces](const Arguments& given) {
      return Value::name_space(namespaces.emplace_back(entries_from(given)));
    });
  }
  if (word == "cycler") {
    return Value::function(
        [&namespaces](const Arguments& given) { return cycler(given, namespaces.emplace_back()); });
  }
  if (word == "lipsum" || word == "self") unsupported(fmt::format("\"{}\"", word));
  return Value::undefined(name);
}

}  // namespace weft::jinja
