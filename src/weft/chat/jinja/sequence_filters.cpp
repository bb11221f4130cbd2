#include <algorithm>
#include <cmath>
#include <numeric>

#include "weft/base/range.h"
#include "weft/chat/jinja/builtins.h"
#include "weft/chat/jinja/casing.h"
#include "weft/chat/jinja/fault.h"
#include "weft/chat/jinja/operators.h"
#include "weft/chat/jinja/printing.h"
#include "weft/chat/jinja/tables.h"

namespace weft::jinja {
namespace {

Arguments after(const Arguments& arguments, size_t count) {
  const Items& all = arguments.positional;
  if (all.size() < count) fault("the filter needs at least {} arguments.", count);
  return {Items(all.begin() + count, all.end()), arguments.named};
}

/// Looks up an attribute path such as "function.name". Without a path, returns the item itself.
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

/// The comparison key of each item.
Items keys_of(const Items& items, const Value& case_sensitive, const Value& path,
              const Value& fallback = {}) {
  Items keys;
  for (const Value& item : items) {
    const Value key = follow(item, path, fallback);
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
  const Value paths = given[2].is_string() ? call_method(given[2], "split", {{Value::string(",")}})
                                           : Value(Items{given[2]});
  const Items items = subject.iterate();
  // Wrap each key in a list, so that equal keys do not have to support ordering.
  Items keys;
  for (const Value& item : items) {
    Items key;
    for (const Value& path : paths.items()) key.push_back(keys_of({item}, given[1], path)[0]);
    keys.emplace_back(std::move(key));
  }
  return sorted(items, keys, given[0].truthy());
}

Value groupby(const Value& subject, const Arguments& arguments) {
  const Items given = arguments.bind({"attribute", "default", "case_sensitive"});
  const auto keys_for = [&](const Items& all) {
    return keys_of(all, given[2], given[0], given[1]);
  };
  const Items unsorted = subject.iterate();
  const Items items = sorted(unsorted, keys_for(unsorted), false).items();
  const Items keys = keys_for(items);
  Items groups;
  for (size_t begin = 0, end = 1; begin < items.size(); begin = end++) {
    while (end < items.size() && equal(keys[begin], keys[end])) ++end;
    groups.push_back(Value::group(follow(items[begin], given[0], given[1]),
                                  Items(items.begin() + begin, items.begin() + end)));
  }
  return groups;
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
    // A string's items are strings, so nested map filters could recurse without limit.
    if (name == "map" && rest.positional.size() > 8) unsupported("this many nested map filters");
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
  Value total = given[1].or_else(0);
  double lost = 0;  // Since 3.12, Python's sum compensates for rounding, by Neumaier's method.
  for (const Value& item : subject.iterate()) {
    const Value term = follow(item, given[0]);
    const Value before = std::exchange(total, operate(Operator::add, total, term));
    if (!before.is(Kind::real) || !term.is(Kind::real)) continue;
    const bool is_larger = std::abs(before.real()) >= std::abs(term.real());
    lost += (is_larger ? before : term).real() - total.real() + (is_larger ? term : before).real();
  }
  return lost != 0 && std::isfinite(lost) ? total.real() + lost : total;
}

int64_t positive_count(const Value& count) {
  if (count.integer() < 1) fault("the count is {}; expected at least 1.", count.integer());
  return count.integer();
}

Value batch(const Value& subject, const Arguments& arguments) {
  const Items given = arguments.bind({"linecount", "fill_with"});
  const int64_t size = positive_count(given[0]);
  const Items items = subject.iterate();
  Items batches;
  for (auto at = items.begin(); at != items.end();) {
    const auto begin = std::exchange(at, at + std::min(size, items.end() - at));
    Items row(begin, at);
    if (!given[1].is_absent()) {
      check_size(size, sizeof(Value));
      row.resize(size, given[1]);
    }
    batches.emplace_back(std::move(row));
  }
  return {std::move(batches), Kind::generator};
}

Value slice(const Value& subject, const Arguments& arguments) {
  const Items given = arguments.bind({"slices", "fill_with"});
  const int64_t count = positive_count(given[0]);
  const Items items = subject.iterate();
  check_size(count, sizeof(Value));
  Items slices;
  for (int64_t index = 0; index < count; ++index) {
    const Range part = even_part(std::ssize(items), count, index);
    Items column(items.begin() + part.begin, items.begin() + part.end);
    if (!given[1].is_absent() && index >= std::ssize(items) % count) column.push_back(given[1]);
    slices.emplace_back(std::move(column));
  }
  return {std::move(slices), Kind::generator};
}

Value first(const Value& subject) {
  const Items items = subject.iterate(1);
  return items.empty() ? Value() : items.front();
}

Value reverse(const Value& subject) {
  if (subject.is_string()) return reversed(subject);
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

Value length(const Value& subject) { return subject.length(); }
Value list(const Value& subject) { return subject.iterate(); }

}  // namespace

Value reversed(const Value& string_or_list) {
  return get_slice(string_or_list, Value::none(), Value::none(), -1);
}

Table sequence_filters() {
  return {
      {"batch", batch},
      {"count", plain<length>},
      {"dictsort", dictsort},
      {"first", plain<first>},
      {"groupby", groupby},
      {"items", plain<pairs>},
      {"join", join_items},
      {"last", plain<last>},
      {"length", plain<length>},
      {"list", plain<list>},
      {"map", map},
      {"max", extreme<true>},
      {"min", extreme<false>},
      {"reject", select<false, false>},
      {"rejectattr", select<false, true>},
      {"reverse", plain<reverse>},
      {"select", select<true, false>},
      {"selectattr", select<true, true>},
      {"slice", slice},
      {"sort", sort},
      {"sum", sum},
      {"unique", unique},
  };
}

}  // namespace weft::jinja
