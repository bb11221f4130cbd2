#include "weft/chat/jinja/operators.h"

#include <algorithm>
#include <cmath>

#include "weft/chat/jinja/builtins.h"
#include "weft/chat/jinja/fault.h"
#include "weft/chat/jinja/formatting.h"
#include "weft/chat/jinja/printing.h"
#include "weft/chat/jinja/unicode.h"

namespace weft::jinja {
namespace {

int64_t integer_arithmetic(Operator op, int64_t left, int64_t right) {
  __int128_t result = left;
  if (op == Operator::add) {
    result += right;
  } else if (op == Operator::subtract) {
    result -= right;
  } else if (op == Operator::multiply) {
    result *= right;
  } else if (op == Operator::power) {
    if (right == 0) return 1;
    const int64_t root = integer_arithmetic(op, left, right / 2);
    result = integer_arithmetic(Operator::multiply, root, root);
    if (right % 2 == 1) result *= left;
  } else {
    const bool rounds_up = result % right != 0 && (left < 0) != (right < 0);
    const __int128_t quotient = result / right - (rounds_up ? 1 : 0);
    result = op == Operator::floor_divide ? quotient : result - quotient * right;
  }
  if (result != static_cast<int64_t>(result)) too_large_number();
  return static_cast<int64_t>(result);
}

double real_arithmetic(Operator op, double left, double right) {
  if (op == Operator::add) return left + right;
  if (op == Operator::subtract) return left - right;
  if (op == Operator::multiply) return left * right;
  if (op == Operator::divide) return left / right;
  if (op == Operator::power) {
    const double power = std::pow(left, right);
    if (!std::isfinite(power)) fault("{} ** {} is not a finite, real number.", left, right);
    return power;
  }
  double rest = std::fmod(left, right);
  if (rest != 0 && (rest < 0) != (right < 0)) rest += right;
  if (op == Operator::remainder) return std::copysign(rest, right);
  return std::copysign(std::round((left - rest) / right), left / right);
}

Value arithmetic(Operator op, const Value& left, const Value& right) {
  const double first = left.real();
  const double second = right.real();
  if (op >= Operator::divide && op <= Operator::remainder && second == 0) {
    fault("division by zero.");
  }
  if (left.is_whole() && right.is_whole() && op != Operator::divide &&
      (op != Operator::power || second >= 0)) {
    return integer_arithmetic(op, left.integer(), right.integer());
  }
  return real_arithmetic(op, first, second);
}

bool is_joinable(const Value& value) {
  return value.is_string() || value.is(Kind::list) || value.is(Kind::tuple);
}

Value concatenate(const Value& left, const Value& right) {
  Text text = to_text(left);
  print(text, right);
  return text;
}

Value add_sequences(const Value& left, const Value& right) {
  if (left.is_string() && right.is_string()) {
    if (left.is(Kind::string) && right.is(Kind::string)) return concatenate(left, right);
    Text text = escape_html(left);
    text.append(escape_html(right));
    return {std::move(text), Kind::markup};
  }
  if (left.kind() != right.kind()) right.expected(fmt::format("{} to add", left.kind_name()));
  Items items = left.items();
  items.insert(items.end(), right.items().begin(), right.items().end());
  return {std::move(items), left.kind()};
}

Value repeat(const Value& sequence, int64_t times) {
  if (!sequence.truthy()) return sequence;
  if (sequence.is_string()) {
    check_size(times, sequence.bytes().size());
    Text text;
    for (int64_t done = 0; done < times; ++done) {
      spend(4);
      text.append(sequence.text());
    }
    return {std::move(text), sequence.kind()};
  }
  check_size(times, sequence.length() * sizeof(Value));
  Items items;
  for (int64_t done = 0; done < times; ++done) {
    items.insert(items.end(), sequence.items().begin(), sequence.items().end());
  }
  return {std::move(items), sequence.kind()};
}

bool contains(const Value& container, const Value& item) {
  if (container.is_string()) return find_text(container.bytes(), item.bytes()) != std::string::npos;
  if (container.is(Kind::dict)) {
    if (item.is(Kind::list) || item.is(Kind::dict)) item.expected("something that can be a key");
    return find(container.entries(), item) != nullptr;
  }
  if (!container.is_defined()) return false;
  const Items& items = container.items();
  const auto found =
      std::ranges::find_if(items, [&](const Value& each) { return equal(each, item); });
  const bool is_there = found != items.end();
  if (container.is(Kind::generator)) container.iterate(found - items.begin() + 1);
  return is_there;
}

/// The sandbox makes these mutating methods undefined, and they shadow items of the same name.
bool changes_a_dict(std::string_view name) {
  return name == "clear" || name == "pop" || name == "popitem" || name == "setdefault" ||
         name == "update";
}

Value loop_attribute(const Loop& loop, const Value& key) {
  const std::string& name = key.bytes();
  LoopItems& items = *loop.items;
  if (name == "index0") return loop.index;
  if (name == "index") return loop.index + 1;
  if (name == "first") return loop.index == 0;
  if (name == "last") return !items.has(loop.index + 1);
  if (name == "length") return items.size();
  if (name == "revindex") return items.size() - loop.index;
  if (name == "revindex0") return items.size() - loop.index - 1;
  if (name == "depth") return items.depth + 1;
  if (name == "depth0") return items.depth;
  if (name == "previtem" && loop.index > 0) return items.chosen[loop.index - 1];
  if (name == "nextitem" && items.has(loop.index + 1)) return items.chosen[loop.index + 1];
  return Value::undefined(key);
}

}  // namespace

Value operate(Operator op, const Value& left, const Value& right) {
  switch (op) {
    case Operator::concatenate: return concatenate(left, right);
    case Operator::equal: return equal(left, right);
    case Operator::unequal: return !equal(left, right);
    case Operator::less: return less(left, right);
    case Operator::greater: return less(right, left);
    case Operator::at_most: return less(left, right) || equal(left, right);
    case Operator::at_least: return less(right, left) || equal(left, right);
    case Operator::in: return contains(right, left);
    case Operator::not_in: return !contains(right, left);
    default: break;
  }
  if (op == Operator::add && is_joinable(left)) return add_sequences(left, right);
  if (op == Operator::multiply && is_joinable(left)) return repeat(left, right.integer());
  if (op == Operator::multiply && is_joinable(right)) return repeat(right, left.integer());
  if (op == Operator::remainder && left.is_string()) {
    if (left.is(Kind::markup)) unsupported("a safe string as a format");
    return format_percent(left.text(), right);
  }
  return arithmetic(op, left, right);
}

Value get_own_attribute(const Value& object, const Value& name) {
  const std::string& word = name.bytes();
  if (!object.is_defined()) object.expected(fmt::format("something with \"{}\"", word));
  if (has_method(object, word)) {
    return Value::function(
        [object, word](const Arguments& given) { return call_method(object, word, given); },
        object);
  }
  if (object.is(Kind::loop)) return loop_attribute(object.loop(), name);
  if (object.is_group() && word == "grouper") return object.items()[0];
  if (object.is_group() && word == "list") return object.items()[1];
  // The sandbox hides what starts with an underscore.
  if (object.is(Kind::name_space) && !word.starts_with('_')) {
    if (const Value* found = find(object.attributes(), name)) return *found;
  }
  return Value::undefined(name);
}

Value get_attribute(const Value& object, const Value& name) {
  const std::string& word = name.bytes();
  if (object.is(Kind::dict) && !has_method(object, word) && !changes_a_dict(word)) {
    const Value* found = find(object.entries(), name);
    return found != nullptr ? *found : Value::undefined(name);
  }
  return get_own_attribute(object, name);
}

Value get_item(const Value& object, const Value& key) {
  if (object.is(Kind::dict)) {
    if (const Value* found = find(object.entries(), key)) return *found;
  }
  if (key.is_string()) return get_own_attribute(object, key);
  if (!object.is_defined()) object.expected("something with items");
  if (!key.is_whole() || (!object.is_indexed() && !object.is_string())) return {};
  const int64_t size = object.length();
  const int64_t index = key.integer() < 0 ? key.integer() + size : key.integer();
  if (index < 0 || index >= size) return {};
  return object.is_indexed() ? object.items()[index]
                             : get_slice(object, index, index + 1, Value::none());
}

Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step) {
  if (!object.is_indexed() && !object.is_string()) object.expected("a list or a string to slice");
  const int64_t size = object.length();
  const int64_t stride = step.is(Kind::none) ? 1 : std::clamp(step.integer(), -size - 1, size + 1);
  if (stride == 0) fault("a slice's step must not be zero.");
  const int64_t lowest = stride > 0 ? 0 : -1;
  const auto place = [&](const Value& bound, bool defaults_low) {
    if (bound.is(Kind::none)) return defaults_low ? lowest : size + lowest;
    const int64_t index = bound.integer();
    return std::clamp(index < 0 ? index + size : index, lowest, size + lowest);
  };
  const int64_t first = place(start, stride > 0);
  const int64_t end = place(stop, stride < 0);
  const auto inside = [&](int64_t at) { return stride > 0 ? at < end : at > end; };
  if (object.is_indexed()) {
    Items items;
    for (int64_t at = first; inside(at); at += stride) items.push_back(object.items()[at]);
    return {std::move(items), object.kind()};
  }
  const std::vector<size_t> offsets = code_offsets(object.bytes());
  if (stride == 1) {
    return {object.text().slice(offsets[first], offsets[std::max(first, end)]), object.kind()};
  }
  Text text;
  for (int64_t at = first; inside(at); at += stride) {
    spend(step_cost);
    text.append(object.text().slice(offsets[at], offsets[at + 1]));
  }
  return {std::move(text), object.kind()};
}

}  // namespace weft::jinja
