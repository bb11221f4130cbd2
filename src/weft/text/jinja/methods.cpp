#include <algorithm>
#include <cstring>
#include <map>
#include <optional>
#include <set>

#include "weft/text/jinja/builtins.h"
#include "weft/text/jinja/fault.h"
#include "weft/text/jinja/operators.h"
#include "weft/text/jinja/printing.h"
#include "weft/text/jinja/unicode.h"

namespace weft::jinja {
namespace {

constexpr size_t npos = std::string::npos;
using Method = Value (*)(const Value& self, const Arguments& arguments);

/// A count where a negative one, or none, means no limit.
size_t limit_from(const Value& count) {
  return count.is_absent() || count.integer() < 0 ? npos : count.integer();
}

template <bool Left, bool Right>
Value strip(const Value& self, const Arguments& arguments) {
  const Value chars = arguments.bind({"chars"})[0];
  std::optional<std::string_view> set;
  if (!chars.is_absent()) set = chars.bytes();
  const size_t begin = Left ? skip_forward(self.bytes(), 0, set) : 0;
  const size_t end = Right ? skip_backward(self.bytes(), set) : self.bytes().size();
  if (begin == 0 && end == self.bytes().size()) return self;
  return self.text().slice(begin, std::max(begin, end));
}

template <Casing To>
Value change_case(const Value& self, const Arguments& arguments) {
  arguments.bind({});
  return recase(self.text(), To);
}

Items split_at(const Text& text, const std::string& separator, size_t most) {
  if (separator.empty()) fault("the separator is empty; expected at least one character.");
  Items parts;
  size_t done = 0;
  for (size_t at = 0;
       parts.size() < most && (at = find_text(text.bytes(), separator, done)) != npos;) {
    parts.emplace_back(text.slice(done, at));
    done = at + separator.size();
  }
  parts.emplace_back(text.slice(done, text.size()));
  return parts;
}

Value split(const Value& self, const Arguments& arguments) {
  const Items given = arguments.bind({"sep", "maxsplit"});
  const size_t most = limit_from(given[1]);
  if (!given[0].is_absent()) return split_at(self.text(), given[0].bytes(), most);
  const std::string& bytes = self.bytes();
  Items words;
  for (size_t end = 0, begin = 0; (begin = skip_forward(bytes, end)) < bytes.size();) {
    end = words.size() < most ? begin : bytes.size();
    for (size_t next = end; end < bytes.size() && !is_space(next_code(bytes, next));) end = next;
    words.emplace_back(self.text().slice(begin, end));
  }
  return words;
}

Value reversed(const Value& value) { return get_slice(value, Value::none(), Value::none(), -1); }

Value rsplit(const Value& self, const Arguments& arguments) {
  Items given = arguments.bind({"sep", "maxsplit"});
  if (!given[0].is_absent()) given[0] = reversed(given[0]);
  Items parts = reversed(split(reversed(self), {given})).items();
  for (Value& part : parts) part = reversed(part);
  return parts;
}

Value splitlines(const Value& self, const Arguments& arguments) {
  const bool keep_ends = arguments.bind({"keepends"})[0].truthy();
  constexpr std::u32string_view breaks = U"\n\r\v\f\x1C\x1D\x1E\x85\u2028\u2029";
  const std::string& bytes = self.bytes();
  spend(bytes.size() * 4);
  Items lines;
  size_t begin = 0;
  for (size_t at = 0; at < bytes.size();) {
    const size_t end = at;
    const int32_t code = next_code(bytes, at);
    if (breaks.find(static_cast<char32_t>(code)) == npos) continue;
    if (code == '\r' && bytes[at] == '\n') ++at;
    lines.emplace_back(self.text().slice(begin, keep_ends ? at : end));
    begin = at;
  }
  if (begin < bytes.size()) lines.emplace_back(self.text().slice(begin, bytes.size()));
  return lines;
}

Value replace(const Value& self, const Arguments& arguments) {
  const Items given = arguments.bind({"old", "new", "count"});
  const Text& text = self.text();
  const std::string& old = given[0].bytes();
  const Text& fresh = given[1].text();
  Text out;
  size_t done = 0;
  size_t at = 0;
  for (size_t left = limit_from(given[2]);
       left > 0 && (at = find_text(text.bytes(), old, at)) != npos; --left) {
    spend(step_cost);
    out.append(text.slice(done, at));
    done = at + old.size();
    // What replaces part of an input counts as that input.
    const int source = text.slice(at, done).source();
    out.append(source == no_label ? fresh : Text(fresh.bytes(), source));
    if (old.empty() && at == text.size()) break;
    if (old.empty()) next_code(text.bytes(), at);
    at += old.size();
  }
  out.append(text.slice(done, text.size()));
  return out;
}

template <bool AtStart>
Value has_affix(const Value& self, const Arguments& arguments) {
  const Value affix = arguments.bind({"affix"})[0];
  const Items choices = affix.is(Kind::tuple) ? affix.iterate() : Items{affix};
  return std::ranges::any_of(choices, [&](const Value& choice) {
    spend(choice.bytes().size());
    return AtStart ? self.bytes().starts_with(choice.bytes())
                   : self.bytes().ends_with(choice.bytes());
  });
}

template <bool AtStart>
Value remove_affix(const Value& self, const Arguments& arguments) {
  if (!has_affix<AtStart>(self, arguments).truthy()) return self;
  const size_t size = arguments.bind({"affix"})[0].bytes().size();
  const size_t end = self.bytes().size();
  return AtStart ? self.text().slice(size, end) : self.text().slice(0, end - size);
}

Value find_first(const Value& self, const Arguments& arguments) {
  const size_t at = find_text(self.bytes(), arguments.bind({"sub"})[0].bytes());
  return at == npos ? -1 : count_codes(std::string_view(self.bytes()).substr(0, at));
}

Value find_last(const Value& self, const Arguments& arguments) {
  const Value part = arguments.bind({"sub"})[0];
  const int64_t from_end = find_first(reversed(self), {{reversed(part)}}).integer();
  return from_end < 0 ? -1 : self.length() - from_end - part.length();
}

Value count_text(const Value& self, const Arguments& arguments) {
  const Value part = arguments.bind({"sub"})[0];
  if (part.bytes().empty()) return self.length() + 1;
  return split_at(self.text(), part.bytes(), npos).size() - 1;
}

Value join_strings(const Value& self, const Arguments& arguments) {
  const Items items = arguments.bind({"iterable"})[0].iterate();
  for (const Value& item : items) {
    if (!item.is_string()) item.expected("a string to join");
  }
  return join(items, self.text());
}

Value format(const Value& self, const Arguments& arguments) {
  return format_braces(self.text(), arguments);
}

const std::map<std::string_view, Method> string_methods = {
    {"strip", strip<true, true>},
    {"lstrip", strip<true, false>},
    {"rstrip", strip<false, true>},
    {"lower", change_case<Casing::lower>},
    {"upper", change_case<Casing::upper>},
    {"title", change_case<Casing::title>},
    {"capitalize", change_case<Casing::capitalized>},
    {"split", split},
    {"rsplit", rsplit},
    {"splitlines", splitlines},
    {"replace", replace},
    {"startswith", has_affix<true>},
    {"endswith", has_affix<false>},
    {"removeprefix", remove_affix<true>},
    {"removesuffix", remove_affix<false>},
    {"find", find_first},
    {"rfind", find_last},
    {"count", count_text},
    {"join", join_strings},
    {"format", format},
};

const std::set<std::string_view> unsupported_string_methods = {
    "casefold",    "center",  "encode",     "expandtabs", "format_map",   "index",     "isalnum",
    "isalpha",     "isascii", "isdecimal",  "isdigit",    "isidentifier", "islower",   "isnumeric",
    "isprintable", "isspace", "istitle",    "isupper",    "ljust",        "maketrans", "partition",
    "rindex",      "rjust",   "rpartition", "swapcase",   "translate",    "zfill"};

Value dict_method(const Value& self, std::string_view name, const Arguments& arguments) {
  if (name == "get") {
    const Items given = arguments.bind({"key", "default"});
    if (const Value* found = find(self.entries(), given[0])) return *found;
    return arguments.positional.size() > 1 ? given[1] : Value::none();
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
  const Value wanted = arguments.bind({"value"})[0];
  const auto matches = [&](const Value& item) { return equal(item, wanted); };
  if (name == "count") return std::ranges::count_if(self.items(), matches);
  const auto found = std::ranges::find_if(self.items(), matches);
  if (found == self.items().end()) fault("index() does not find its value in the list.");
  return found - self.items().begin();
}

}  // namespace

size_t find_text(std::string_view text, std::string_view part, size_t from) {
  if (part.empty()) return from;
  const void* found = memmem(text.data() + from, text.size() - from, part.data(), part.size());
  const size_t end = found != nullptr ? static_cast<const char*>(found) - text.data() : text.size();
  spend(end - from + part.size());
  return found != nullptr ? end : npos;
}

Text join(const Items& items, const Text& separator) {
  Text out;
  for (const Value& item : items) {
    if (&item != items.data()) out.append(separator);
    print(out, item);
  }
  return out;
}

bool has_method(const Value& object, std::string_view name) {
  if (object.is_string()) {
    return string_methods.contains(name) || unsupported_string_methods.contains(name);
  }
  if (object.is(Kind::dict)) {
    return name == "get" || name == "items" || name == "keys" || name == "values" || name == "copy";
  }
  if (object.is(Kind::loop)) return name == "cycle" || name == "changed";
  return object.is_indexed() &&
         (name == "count" || name == "index" || (name == "copy" && object.is(Kind::list)));
}

Value call_method(const Value& object, std::string_view name, const Arguments& arguments) {
  if (object.is(Kind::dict)) return dict_method(object, name, arguments);
  if (object.is_indexed()) return list_method(object, name, arguments);
  if (name == "cycle" && !arguments.positional.empty()) {
    return arguments.positional[object.loop().index % arguments.positional.size()];
  }
  const auto method = string_methods.find(name);
  if (!object.is(Kind::string) || method == string_methods.end()) {
    unsupported(fmt::format("the method \"{}\" of {}", name, object.kind_name()));
  }
  return method->second(object, arguments);
}

}  // namespace weft::jinja
