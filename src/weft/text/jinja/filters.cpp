#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <numeric>
#include <optional>

#include "weft/text/jinja/builtins.h"
#include "weft/text/jinja/fault.h"
#include "weft/text/jinja/operators.h"
#include "weft/text/jinja/printing.h"
#include "weft/text/jinja/unicode.h"

namespace weft::jinja {
namespace {

using Filter = Value (*)(const Value& subject, const Arguments& arguments);
using PlainFilter = Value (*)(const Value& subject);

Value as_string(const Value& value) { return value.is_string() ? value : to_text(value); }

Value or_else(const Value& given, const Value& fallback) {
  return given.is_defined() ? given : fallback;
}

Arguments after(const Arguments& arguments, size_t count) {
  const Items& all = arguments.positional;
  if (all.size() < count) fault("the filter needs at least {} arguments.", count);
  return {Items(all.begin() + count, all.end()), arguments.named};
}

/// Follows a path such as "function.name"; without one, the item itself.
Value follow(Value item, const Value& path, const Value& fallback = {}) {
  if (path.is_absent()) return item;
  const Value parts =
      path.is_string() ? call_method(path, "split", {{Value::string(".")}}) : Value(Items{path});
  for (const Value& part : parts.items()) {
    const bool is_index = part.is_string() && part.truthy() &&
                          part.bytes().find_first_not_of("0123456789") == std::string::npos;
    item = get_item(item, is_index ? apply_filter("int", part, {}) : part);
    if (!item.is_defined() && !fallback.is_absent()) item = fallback;
  }
  return item;
}

/// What each item is compared by.
Items keys_of(const Items& items, const Value& case_sensitive, const Value& path) {
  Items keys;
  for (const Value& item : items) {
    const Value key = follow(item, path);
    const bool folds = key.is_string() && !case_sensitive.truthy();
    keys.push_back(folds ? recase(key.text(), Casing::lower) : key);
  }
  return keys;
}

Value sorted(const Items& items, const Items& keys, bool descending) {
  std::vector<size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](size_t left, size_t right) {
    return descending ? less(keys[right], keys[left]) : less(keys[left], keys[right]);
  });
  Items result;
  for (const size_t index : order) result.push_back(items[index]);
  return result;
}

Value sort(const Value& subject, const Arguments& arguments) {
  const Items given = arguments.bind({"reverse", "case_sensitive", "attribute"});
  if (given[2].is_string() && find_text(given[2].bytes(), ",") != std::string::npos) {
    unsupported("sorting by several attributes");
  }
  const Items items = subject.iterate();
  Items keys = keys_of(items, given[1], given[2]);
  // Inside lists, equal keys need no order of their own.
  for (Value& key : keys) key = Items{key};
  return sorted(items, keys, given[0].truthy());
}

Value dictsort(const Value& subject, const Arguments& arguments) {
  const Items given = arguments.bind({"case_sensitive", "by", "reverse"});
  if (!subject.is(Kind::dict)) subject.expected("a dict");
  const std::string by = given[1].is_defined() ? given[1].bytes() : "key";
  if (by != "key" && by != "value") fault("dictsort sorts by \"key\" or by \"value\".");
  const Items items = call_method(subject, "items", {}).items();
  return sorted(items, keys_of(items, given[0], by == "key" ? 0 : 1), given[2].truthy());
}

Value unique(const Value& subject, const Arguments& arguments) {
  const Items given = arguments.bind({"case_sensitive", "attribute"});
  const Items items = subject.iterate();
  const Items keys = keys_of(items, given[0], given[1]);
  Entries seen;
  Items result;
  for (size_t index = 0; index < items.size(); ++index) {
    assign(seen, keys[index], {});
    if (seen.size() > result.size()) result.push_back(items[index]);
  }
  return {std::move(result), Kind::generator};
}

template <bool Largest>
Value extreme(const Value& subject, const Arguments& arguments) {
  const Items given = arguments.bind({"case_sensitive", "attribute"});
  const Items items = subject.iterate();
  if (items.empty()) return {};
  const Items keys = keys_of(items, given[0], given[1]);
  const auto best =
      Largest ? std::ranges::max_element(keys, less) : std::ranges::min_element(keys, less);
  return items[best - keys.begin()];
}

template <bool Keep, bool ByAttribute>
Value select(const Value& subject, const Arguments& arguments) {
  const Arguments test = after(arguments, ByAttribute ? 1 : 0);
  const bool has_test = !test.positional.empty();
  const Arguments rest = after(test, has_test ? 1 : 0);
  Items result;
  for (const Value& item : subject.truthy() ? subject.iterate() : Items()) {
    const Value tested = ByAttribute ? follow(item, arguments.positional[0]) : item;
    const bool passes =
        has_test ? apply_test(test.positional[0].bytes(), tested, rest) : tested.truthy();
    if (passes == Keep) result.push_back(item);
  }
  return {std::move(result), Kind::generator};
}

Value map(const Value& subject, const Arguments& arguments) {
  Items items = subject.truthy() ? subject.iterate() : Items();
  if (arguments.positional.empty()) {
    const Items given = arguments.bind({"attribute", "default"});
    if (!given[0].is_defined()) fault("map needs the name of a filter, or an attribute.");
    for (Value& item : items) item = follow(item, given[0], given[1]);
  } else {
    const std::string& name = arguments.positional[0].bytes();
    const Arguments rest = after(arguments, 1);
    // A string's items are strings, so a chain of these would recurse without limit.
    if (name == "map" && rest.positional.size() > 8) unsupported("so many maps within maps");
    for (Value& item : items) item = apply_filter(name, item, rest);
  }
  return {std::move(items), Kind::generator};
}

Value join_items(const Value& subject, const Arguments& arguments) {
  const Items given = arguments.bind({"d", "attribute"});
  Items items = subject.iterate();
  for (Value& item : items) item = follow(item, given[1]);
  return join(items, to_text(given[0]));
}

Value sum(const Value& subject, const Arguments& arguments) {
  const Items given = arguments.bind({"attribute", "start"});
  Value total = or_else(given[1], 0);
  for (const Value& item : subject.iterate()) {
    const Value term = follow(item, given[0]);
    // Python compensates for rounding, in a way that depends on its version.
    if (term.is(Kind::real)) unsupported("summing floats");
    total = operate(Operator::add, total, term);
  }
  return total;
}

Value with_default(const Value& subject, const Arguments& arguments) {
  const Items given = arguments.bind({"default_value", "boolean"});
  if (given[1].truthy() ? subject.truthy() : subject.is_defined()) return subject;
  return arguments.positional.empty() ? or_else(given[0], Text()) : given[0];
}

template <typename Number>
std::optional<Number> read_number(std::string_view text) {
  text = text.substr(0, skip_backward(text));
  text.remove_prefix(skip_forward(text, 0));
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  spend(text.size());
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const bool read_all = end == text.data() + text.size();
  if (error == std::errc::result_out_of_range || (!read_all && end != text.data() && *end == '_')) {
    unsupported(fmt::format("reading \"{:.40}\" as a number", text));
  }
  return error == std::errc() && read_all ? std::optional(number) : std::nullopt;
}

std::optional<double> read_real(const Value& value) {
  if (value.is_string()) return read_number<double>(value.bytes());
  if (value.is_number() || !value.is_defined()) return value.real();
  return {};
}

Value to_float(const Value& subject, const Arguments& arguments) {
  const std::optional<double> number = read_real(subject);
  return number ? *number : or_else(arguments.bind({"default"})[0], 0.0);
}

Value to_int(const Value& subject, const Arguments& arguments) {
  Value fallback = or_else(arguments.bind({"default"})[0], 0);
  if (subject.is_whole()) return subject.integer();
  if (subject.is_string()) {
    if (const auto whole = read_number<int64_t>(subject.bytes())) return *whole;
  }
  const std::optional<double> number = read_real(subject);
  if (!number || std::isnan(*number)) return fallback;
  if (std::abs(*number) >= 0x1p63) unsupported("numbers that do not fit 64 bits");
  return static_cast<int64_t>(*number);
}

Value round(const Value& subject, const Arguments& arguments) {
  const Items given = arguments.bind({"precision", "method"});
  const int64_t digits = or_else(given[0], 0).integer();
  if (digits < 0 || digits > 22) unsupported("rounding to that many digits");
  const std::string method = given[1].is_defined() ? given[1].bytes() : "common";
  if (method == "common") {
    if (subject.is_whole()) return subject.integer();
    return *read_number<double>(fmt::format("{:.{}f}", subject.real(), digits));
  }
  if (method != "ceil" && method != "floor") fault("round's method is common, ceil or floor.");
  const double scale = std::pow(10.0, digits);
  const double scaled = subject.real() * scale;
  // Adding zero turns -0.0 into 0.0, as Python's detour through an integer does.
  return ((method == "ceil" ? std::ceil(scaled) : std::floor(scaled)) + 0.0) / scale;
}

Value indent(const Value& subject, const Arguments& arguments) {
  const Items given = arguments.bind({"width", "first", "blank"});
  const Value margin = given[0].is_string()
                           ? given[0]
                           : operate(Operator::multiply, Value::string(" "), or_else(given[0], 4));
  const Value lines =
      call_method(operate(Operator::add, subject, Value::string("\n")), "splitlines", {});
  Text out;
  for (const Value& line : lines.items()) {
    const bool first = &line == lines.items().data();
    if (!first) out.append("\n");
    if (first ? given[1].truthy() : given[2].truthy() || line.truthy()) out.append(margin.text());
    out.append(line.text());
  }
  return out;
}

Value trim(const Value& subject, const Arguments& arguments) {
  return call_method(as_string(subject), "strip", arguments);
}

Value replace(const Value& subject, const Arguments& arguments) {
  const Items given = arguments.bind({"old", "new", "count"});
  return call_method(to_text(subject), "replace",
                     {{to_text(given[0]), to_text(given[1]), given[2]}});
}

Value format(const Value& subject, const Arguments& arguments) {
  if (!arguments.named.empty()) unsupported("the format filter with named arguments");
  return operate(Operator::remainder, as_string(subject), {arguments.positional, Kind::tuple});
}

Value first(const Value& subject) {
  const Items items = subject.iterate(1);
  return items.empty() ? Value() : items.front();
}

Value reverse(const Value& subject) {
  if (subject.is_string()) return get_slice(subject, Value::none(), Value::none(), -1);
  Items items = subject.iterate();
  std::ranges::reverse(items);
  return {std::move(items), subject.is(Kind::generator) ? Kind::list : Kind::generator};
}

Value last(const Value& subject) {
  if (subject.is(Kind::generator)) subject.expected("a list; add the list filter");
  return first(reverse(subject));
}

Value pairs(const Value& subject) {
  if (!subject.is_defined()) return {Items(), Kind::generator};
  if (!subject.is(Kind::dict)) subject.expected("a dict");
  return {call_method(subject, "items", {}).items(), Kind::generator};
}

Value absolute(const Value& subject) {
  if (!subject.is_whole()) return std::abs(subject.real());
  return operate(Operator::multiply, subject, subject.integer() < 0 ? -1 : 1);
}

Value length(const Value& subject) { return subject.length(); }
Value list(const Value& subject) { return subject.iterate(); }
Value safe(const Value& subject) { return {to_text(subject), Kind::markup}; }
Value escape(const Value& subject) { return {escape_html(subject), Kind::markup}; }
Value lower(const Value& subject) { return call_method(as_string(subject), "lower", {}); }
Value upper(const Value& subject) { return call_method(as_string(subject), "upper", {}); }
Value capitalize(const Value& subject) { return call_method(as_string(subject), "capitalize", {}); }
Value title(const Value& subject) { return recase(to_text(subject), Casing::words); }

const std::map<std::string_view, PlainFilter> plain_filters = {
    {"abs", absolute},  {"capitalize", capitalize},
    {"count", length},  {"e", escape},
    {"escape", escape}, {"first", first},
    {"items", pairs},   {"last", last},
    {"length", length}, {"list", list},
    {"lower", lower},   {"reverse", reverse},
    {"safe", safe},     {"string", as_string},
    {"title", title},   {"upper", upper},
};

const std::map<std::string_view, Filter> filters = {
    {"d", with_default},
    {"default", with_default},
    {"dictsort", dictsort},
    {"float", to_float},
    {"format", format},
    {"indent", indent},
    {"int", to_int},
    {"join", join_items},
    {"map", map},
    {"max", extreme<true>},
    {"min", extreme<false>},
    {"reject", select<false, false>},
    {"rejectattr", select<false, true>},
    {"replace", replace},
    {"round", round},
    {"select", select<true, false>},
    {"selectattr", select<true, true>},
    {"sort", sort},
    {"sum", sum},
    {"tojson", to_json},
    {"trim", trim},
    {"unique", unique},
};

}  // namespace

Value apply_filter(std::string_view name, const Value& subject, const Arguments& arguments) {
  spend(step_cost);
  if (const auto filter = filters.find(name); filter != filters.end()) {
    return filter->second(subject, arguments);
  }
  const auto filter = plain_filters.find(name);
  if (filter == plain_filters.end()) unsupported(fmt::format("the filter \"{}\"", name));
  arguments.bind({});
  return filter->second(subject);
}

}  // namespace weft::jinja
