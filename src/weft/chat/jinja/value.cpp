#include "weft/chat/jinja/value.h"

#include <algorithm>
#include <array>

#include "weft/chat/jinja/fault.h"
#include "weft/chat/jinja/unicode.h"

namespace weft::jinja {
namespace {

/// Limits nesting, because comparing, printing and freeing a value all recurse.
constexpr int deepest_value = 200;

/// The work charged for a heap object, in addition to its contents.
constexpr int64_t object_cost = 96;

bool equal_entries(const Entries& left, const Entries& right) {
  return left.size() == right.size() && std::ranges::all_of(left, [&](const auto& entry) {
           const Value* other = find(right, entry.first);
           return other != nullptr && equal(entry.second, *other);
         });
}

/// Every variable or attribute lookup comes here, so short names are compared directly.
size_t index_of(const Entries& entries, const Value& key) {
  if (!key.is_string() || key.bytes().size() > step_cost) {
    const auto matches = [&](const auto& entry) { return equal(entry.first, key); };
    return std::ranges::find_if(entries, matches) - entries.begin();
  }
  const std::string& name = key.bytes();
  size_t index = 0;
  for (; index < entries.size(); ++index) {
    const Value& other = entries[index].first;
    if (other.is_string() && other.bytes() == name) break;
  }
  spend(8 * index);
  return index;
}

}  // namespace

Value::Value(Text text, Kind kind) : kind_(kind), object_(std::make_shared<Text>(std::move(text))) {
  spend(object_cost);
}

Value::Value(Items items, Kind kind) : kind_(kind) {
  check_size(items.size(), sizeof(Value));
  spend(object_cost + items.size() * step_cost);
  for (const Value& item : items) contain(item);
  object_ = std::make_shared<Items>(std::move(items));
}

Value::Value(Loop loop) : kind_(Kind::loop) {
  contain(loop.items->all);
  object_ = std::make_shared<Loop>(std::move(loop));
}

void Value::contain(const Value& item) {
  if (item.depth_ >= deepest_value) {
    fault("a value nests more than {} levels deep. Look for a runaway loop.", deepest_value);
  }
  depth_ = std::max<uint8_t>(depth_, item.depth_ + 1);
}

Value Value::undefined(const Value& name) {
  Value value;
  if (name.is_string()) value.object_ = name.object_;
  return value;
}

Value Value::none() {
  Value value;
  value.kind_ = Kind::none;
  return value;
}

Value Value::string(std::string_view bytes) { return Text(std::string(bytes)); }

Value Value::group(Value grouper, Items list) {
  Value value(Items{std::move(grouper), std::move(list)}, Kind::tuple);
  value.integer_ = 1;
  return value;
}

Value Value::function(Function body, const Value& held) {
  spend(object_cost);
  Value value;
  value.contain(held);
  value.kind_ = Kind::function;
  value.object_ = std::make_shared<Function>(std::move(body));
  return value;
}

Value Value::dict(Entries entries) {
  spend(object_cost + entries.size() * 2 * step_cost);
  Value value;
  value.kind_ = Kind::dict;
  for (const auto& [key, item] : entries) {
    value.contain(key);
    value.contain(item);
  }
  value.object_ = std::make_shared<Entries>(std::move(entries));
  return value;
}

Value Value::name_space(Entries& entries) {
  spend(object_cost + entries.size() * 2 * step_cost);
  Value value;
  value.kind_ = Kind::name_space;
  value.object_ = std::shared_ptr<void>(std::shared_ptr<void>(), &entries);
  return value;
}

Value Value::from_json(const Json& json, int source) {
  Value value = none();
  if (json.is_string()) {
    value = Text(json.get_ref<const std::string&>(), source);
  } else if (json.is_boolean()) {
    value = json.get<bool>();
  } else if (json.is_number_float()) {
    value = json.get<double>();
  } else if (json.is_number()) {
    value = json.get<int64_t>();
    if (json.is_number_unsigned() && value.integer_ < 0) {
      fault("the number {} is too large. Write it as a string.", json.get<uint64_t>());
    }
  } else if (json.is_array()) {
    Items items;
    for (const Json& item : json) items.push_back(from_json(item, source));
    value = std::move(items);
  } else if (json.is_object()) {
    Entries entries;
    entries.reserve(json.size());
    for (const auto& [key, item] : json.get_ref<const Json::object_t&>()) {
      entries.emplace_back(Text(key, source), from_json(item, source));
    }
    value = dict(std::move(entries));
  }
  value.source_ = source;
  return value;
}

Value Value::borrowed() const {
  Value value = *this;
  value.object_ = std::shared_ptr<void>(std::shared_ptr<void>(), object_.get());
  return value;
}

Text* Value::unshared_text() {
  return is(Kind::string) && object_.use_count() == 1 ? static_cast<Text*>(object_.get()) : nullptr;
}

int64_t Value::integer() const {
  if (!is_whole()) expected("an integer");
  return integer_;
}

double Value::real() const {
  if (!is_number()) expected("a number");
  return is_whole() ? static_cast<double>(integer_) : real_;
}

const Items& Value::items() const {
  if (!has_items()) expected("a list");
  return *static_cast<const Items*>(object_.get());
}

const Entries& Value::entries() const {
  if (!is(Kind::dict)) expected("a dict");
  return *static_cast<const Entries*>(object_.get());
}

Entries& Value::attributes() const {
  if (!is(Kind::name_space)) expected("a namespace");
  return *static_cast<Entries*>(object_.get());
}

const Loop& Value::loop() const {
  if (!is(Kind::loop)) expected("a loop");
  return *static_cast<const Loop*>(object_.get());
}

Value Value::call(const Arguments& arguments) const {
  if (is(Kind::loop)) {
    LoopItems& passes = *loop().items;
    passes.require_running();
    if (!passes.recurse) fault("the loop calls itself. End its tag with \"recursive\".");
    return passes.recurse(arguments);
  }
  if (!is(Kind::function)) expected("a function");
  return (*static_cast<const Function*>(object_.get()))(arguments);
}

bool Value::truthy() const {
  if (is_absent()) return false;
  if (is_number()) return real() != 0;
  if (is_string()) return !bytes().empty();
  if (is_indexed() || is(Kind::view)) return !items().empty();
  return !is(Kind::dict) || !entries().empty();
}

int64_t Value::length() const {
  if (!is_defined()) return 0;
  if (is_string()) return count_codes(bytes());
  if (is(Kind::dict)) return entries().size();
  if (is(Kind::loop)) return loop().items->size();
  if (!is_indexed() && !is(Kind::view)) expected("something with a length");
  return items().size();
}

Items Value::iterate(size_t most) const {
  Items result;
  if (is_string()) {
    const std::vector<size_t> offsets = code_offsets(bytes());
    check_size(offsets.size(), sizeof(Value));
    for (size_t at = 1; at < offsets.size(); ++at) {
      result.emplace_back(text().slice(offsets[at - 1], offsets[at]));
    }
  } else if (is(Kind::dict)) {
    for (const auto& entry : entries()) result.push_back(entry.first);
  } else if (is(Kind::generator)) {
    Items& left = *static_cast<Items*>(object_.get());
    spend(left.size() * step_cost);
    result.assign(left.begin(), left.begin() + std::min(most, left.size()));
    left.erase(left.begin(), left.begin() + result.size());
  } else if (is_defined()) {
    result = items();
  }
  spend(result.size() * step_cost);
  return result;
}

std::string_view Value::kind_name() const {
  static constexpr std::array names = {
      "an undefined value", "none",          "a boolean", "an integer",  "a float",
      "a string",           "a safe string", "a list",    "a tuple",     "a range",
      "a view of a dict",   "a generator",   "a dict",    "a namespace", "a loop",
      "a function"};
  return names.at(static_cast<size_t>(kind_));
}

void Value::expected(std::string_view what) const {
  if (!is_defined() && object_) {
    fault("\"{}\" is undefined; expected {}.", static_cast<Text*>(object_.get())->bytes(), what);
  }
  fault("found {}; expected {}.", kind_name(), what);
}

bool LoopItems::has(int64_t index) {
  while (index >= std::ssize(chosen) && tried < all.items().size()) {
    if (accepts) require_running();
    const Value& item = all.items()[tried++];
    if (!accepts || accepts(item)) chosen.push_back(item);
  }
  return index < std::ssize(chosen);
}

int64_t LoopItems::size() {
  has(all.length());
  return std::ssize(chosen);
}

bool LoopItems::changed(Value values) {
  require_running();
  const bool differs = !equal(values, last_values);
  last_values = std::move(values);
  return differs;
}

void LoopItems::finish() {
  finished = true;
  last_values = {};  // They may refer to this loop, which would be a reference cycle.
}

void LoopItems::require_running() const {
  if (finished) unsupported("using a loop after its end");
}

Items Arguments::bind(std::initializer_list<std::string_view> parameters) const {
  if (positional.size() > parameters.size()) {
    fault("{} arguments are too many; expected at most {}.", positional.size(), parameters.size());
  }
  Items values = positional;
  values.resize(parameters.size());
  for (const auto& [name, value] : named) {
    const size_t index = std::ranges::find(parameters, name.bytes()) - parameters.begin();
    if (index == parameters.size() || index < positional.size()) {
      fault("the argument \"{}\" is unknown here, or given twice.", name.bytes());
    }
    values[index] = value;
  }
  return values;
}

bool equal(const Value& left, const Value& right) {
  spend(8);
  if (left.is_string() && right.is_string()) {
    if (left.bytes().size() != right.bytes().size()) return false;
    spend(left.bytes().size() / 8);
    return left.bytes() == right.bytes();
  }
  if (left.is_whole() && right.is_whole()) return left.integer() == right.integer();
  if (left.is_number() && right.is_number()) return left.real() == right.real();
  if (left.kind() != right.kind()) return false;
  if (left.is_absent()) return true;
  if (left.is(Kind::view)) unsupported("comparing views of dicts");
  if (left.is_same_object(right)) return true;
  if (left.is_indexed()) return std::ranges::equal(left.items(), right.items(), equal);
  return left.is(Kind::dict) && equal_entries(left.entries(), right.entries());
}

bool less(const Value& left, const Value& right) {
  spend(step_cost);
  if (left.is_whole() && right.is_whole()) return left.integer() < right.integer();
  if (left.is_number()) return left.real() < right.real();
  if (left.is_string()) {
    spend(left.bytes().size() / 8);
    return left.bytes() < right.bytes();
  }
  if (!left.is(Kind::list) && !left.is(Kind::tuple)) left.expected("something with an order");
  if (left.kind() != right.kind()) right.expected(left.kind_name());
  const auto [ours, theirs] = std::ranges::mismatch(left.items(), right.items(), equal);
  return theirs != right.items().end() && (ours == left.items().end() || less(*ours, *theirs));
}

const Value* find(const Entries& entries, const Value& key) {
  const size_t index = index_of(entries, key);
  return index < entries.size() ? &entries[index].second : nullptr;
}

void assign(Entries& entries, const Value& key, Value value) {
  if (const size_t index = index_of(entries, key); index < entries.size()) {
    entries[index].second = std::move(value);
  } else {
    entries.emplace_back(key, std::move(value));
  }
}

}  // namespace weft::jinja
