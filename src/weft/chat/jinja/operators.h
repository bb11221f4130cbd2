#pragma once

#include "weft/chat/jinja/value.h"

namespace weft::jinja {

enum class Operator {
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  remainder,
  power,
  concatenate,
  equal,
  unequal,
  less,
  at_most,
  greater,
  at_least,
  in,
  not_in,
};

Value operate(Operator op, const Value& left, const Value& right);

/// `object|attr(name)`: looks up attributes only, never items.
Value get_own_attribute(const Value& object, const Value& name);

/// `object.name`: a method wins over an item of that name.
Value get_attribute(const Value& object, const Value& name);

/// `object[key]`: an item wins over a method.
Value get_item(const Value& object, const Value& key);

/// `object[start:stop:step]`, with none for a bound that is left out.
Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step);

}  // namespace weft::jinja
