#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/base/json.h"
#include "weft/chat/jinja/text.h"

namespace weft::jinja {

/// Python's types, as far as a template can tell them apart.
enum class Kind : uint8_t {
  undefined,
  none,
  boolean,
  integer,
  real,
  string,
  markup,  ///< a string marked safe, which escapes what is added to it
  list,
  tuple,
  range,
  view,       ///< a dict's keys, values or items
  generator,  ///< can be read once, and has no length
  dict,
  name_space,
  loop,
  function,
};

class Value;
struct Arguments;
struct Loop;
using Items = std::vector<Value>;
using Entries = std::vector<std::pair<Value, Value>>;
using Function = std::function<Value(const Arguments&)>;

/// A dynamically typed Jinja value, cheap to copy. Only namespaces and generators are mutable. If
/// the value is of the wrong kind, an accessor throws a Fault with a message for the template's
/// author.
class Value {
 public:
  Value() = default;
  template <std::integral Integer>
  Value(Integer number)
      : kind_(std::same_as<Integer, bool> ? Kind::boolean : Kind::integer), integer_(number) {}
  Value(double number) : kind_(Kind::real), real_(number) {}
  Value(Text text, Kind kind = Kind::string);
  Value(Items items, Kind kind = Kind::list);
  Value(Loop loop);

  /// `name` is the name whose lookup failed, for error messages.
  static Value undefined(const Value& name);
  static Value none();
  static Value string(std::string_view bytes);
  static Value function(Function body) { return function(std::move(body), Value()); }

  /// `held` is the value that `body` captures; it counts toward the nesting limit.
  static Value function(Function body, const Value& held);

  /// The pair that groupby returns, whose members can also be read by name.
  static Value group(Value grouper, Items list);

  /// The keys must be unique.
  static Value dict(Entries entries);

  /// The caller keeps `entries` alive, so a namespace that holds itself does not leak.
  static Value name_space(Entries& entries);

  /// Text that comes from this value, or from anything in it, is labelled with `source`.
  static Value from_json(const Json& json, int source = no_label);

  /// A non-owning copy. Threads can copy it without contending for a reference count.
  Value borrowed() const;

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_defined() const { return !is(Kind::undefined); }
  bool is_absent() const { return kind_ <= Kind::none; }
  bool is_whole() const { return is(Kind::boolean) || is(Kind::integer); }
  bool is_number() const { return is_whole() || is(Kind::real); }
  bool is_string() const { return is(Kind::string) || is(Kind::markup); }
  bool is_indexed() const { return kind_ >= Kind::list && kind_ <= Kind::range; }
  bool has_items() const { return kind_ >= Kind::list && kind_ <= Kind::generator; }
  bool is_group() const { return is(Kind::tuple) && integer_ != 0; }
  bool is_same_object(const Value& other) const { return object_ == other.object_; }

  int source() const { return is_string() ? text().source() : source_; }

  int64_t integer() const;
  double real() const;
  const Text& text() const {
    if (!is_string()) expected("a string");
    return *static_cast<const Text*>(object_.get());
  }
  const std::string& bytes() const { return text().bytes(); }
  const Items& items() const;
  const Entries& entries() const;
  Entries& attributes() const;
  const Loop& loop() const;
  Value call(const Arguments& arguments) const;

  /// Null unless this is a plain string that no other value shares.
  Text* unshared_text();

  bool truthy() const;
  Value or_else(const Value& fallback) const { return is_defined() ? *this : fallback; }
  int64_t length() const;

  /// The items that a loop would visit. From a generator, consumes at most `most` items.
  Items iterate(size_t most = SIZE_MAX) const;

  /// For messages, such as "a string" or "none".
  std::string_view kind_name() const;
  [[noreturn]] void expected(std::string_view what) const;

 private:
  void contain(const Value& item);

  Kind kind_ = Kind::undefined;
  uint8_t depth_ = 0;
  int source_ = no_label;
  union {
    int64_t integer_ = 0;
    double real_;
  };
  std::shared_ptr<void> object_;
};

/// State shared by the iterations of one loop. The loop's filter runs lazily, because the body may
/// change its result.
struct LoopItems {
  LoopItems(Items candidates, int levels_above) : all(std::move(candidates)), depth(levels_above) {}

  bool has(int64_t index);
  int64_t size();

  /// Whether `values` differs from the argument of the previous call.
  bool changed(Value values);

  /// Marks the loop as ended. A namespace may keep `loop` after its body can no longer run.
  void finish();
  void require_running() const;

  Value all;
  int depth;
  std::function<bool(const Value&)> accepts;
  Function recurse;
  size_t tried = 0;
  Items chosen;
  Value last_values;
  bool finished = false;
};

struct Loop {
  std::shared_ptr<LoopItems> items;
  int64_t index = 0;
};

struct Arguments {
  Items positional;
  Entries named;

  /// One value for each parameter, undefined if it was not given.
  Items bind(std::initializer_list<std::string_view> parameters) const;
};

bool equal(const Value& left, const Value& right);
bool less(const Value& left, const Value& right);

const Value* find(const Entries& entries, const Value& key);
void assign(Entries& entries, const Value& key, Value value);

}  // namespace weft::jinja
