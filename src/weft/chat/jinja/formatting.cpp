#include "weft/chat/jinja/formatting.h"

#include <algorithm>

#include "weft/chat/jinja/builtins.h"
#include "weft/chat/jinja/fault.h"
#include "weft/chat/jinja/format_spec.h"
#include "weft/chat/jinja/numbers.h"
#include "weft/chat/jinja/operators.h"
#include "weft/chat/jinja/printing.h"

namespace weft::jinja {
namespace {

/// Applies str, repr or ascii, selected by its first letter.
Value converted(const Value& value, char letter) {
  return letter == 's' ? to_text(value) : letter == 'r' ? repr(value) : ascii_repr(value);
}

/// Removes and returns what comes before any of `ends`.
std::string_view take_until(std::string_view& text, std::string_view ends) {
  const std::string_view part = text.substr(0, text.find_first_of(ends));
  text.remove_prefix(part.size());
  return part;
}

class PercentFields {
 public:
  explicit PercentFields(const Value& values)
      : values_(values), items_(values.is(Kind::tuple) ? values.iterate() : Items{values}) {}

  /// Formats one field. `rest` starts just after the percent sign.
  Text take(std::string_view& rest) {
    const std::optional<Value> named = take_named(rest);
    FormatSpec spec = take_spec(rest);
    const Value value = named ? *named : next();
    const char type = take_one_of(rest, "sracdiuoxXeEfFgG");
    if (type == 0) fault("the format has a % that starts no field. Write %% for the sign itself.");
    if (type == 's' || type == 'r' || type == 'a' || type == 'c') {
      const bool is_code = type == 'c' && !value.is_string();
      if (type == 'c' && !is_code && value.length() != 1) value.expected("one character");
      return format_value(type == 'c' ? value : converted(value, type),
                          {.align = spec.align == '<' ? '<' : '>',
                           .width = spec.width,
                           .precision = type == 'c' ? -1 : spec.precision,
                           .type = is_code ? 'c' : 's'});
    }
    if (!value.is_number()) value.expected("a number to format");
    spec.type = type == 'i' || type == 'u' ? 'd' : type;
    if (std::string_view("doxX").find(spec.type) != npos) {
      spec.least_digits = std::exchange(spec.precision, -1);
    }
    return format_value(spec.type == 'd' ? apply_filter("int", value, {{Value::none()}}) : value,
                        spec);
  }

  void finish() const {
    // Python treats a single subscriptable value as a mapping of named fields, which may go unused.
    const bool is_table = !values_.is_defined() || values_.is(Kind::list) || values_.is(Kind::dict);
    if (used_ < items_.size() && !is_table) fault("the format has fewer fields than values.");
  }

 private:
  const Value& next() {
    if (used_ == items_.size()) fault("the format has more fields than values.");
    return items_[used_++];
  }

  std::optional<Value> take_named(std::string_view& rest) const {
    if (take_one_of(rest, "(") == 0) return {};
    const std::string_view name = take_until(rest, ")");
    const Value* value = find(values_.entries(), Value::string(name));
    if (take_one_of(rest, ")") == 0 || value == nullptr) {
      fault("the format has no value for its field \"{:.40}\".", name);
    }
    return *value;
  }

  FormatSpec take_spec(std::string_view& rest) {
    std::string flags;
    while (const char flag = take_one_of(rest, "-+ #0")) flags += flag;
    const auto has = [&](char flag) { return flags.find(flag) != npos; };
    const auto count = [&] {
      if (take_one_of(rest, "*") == 0) return take_count(rest);
      return std::clamp<int64_t>(next().integer(), -INT32_MAX, INT32_MAX);
    };
    const int64_t width = count();
    FormatSpec spec{.sign = has('+')   ? '+'
                            : has(' ') ? ' '
                                       : '-',
                    .alternate = has('#'),
                    .width = std::abs(width)};
    if (has('-') || width < 0) {
      spec.align = '<';
    } else if (has('0')) {
      spec.fill = "0";
      spec.align = '=';
    }
    if (take_one_of(rest, ".") != 0) spec.precision = std::max<int64_t>(count(), 0);
    take_one_of(rest, "hlL");
    return spec;
  }

  const Value& values_;
  Items items_;
  size_t used_ = 0;
};

class BraceFields {
 public:
  explicit BraceFields(const Arguments& arguments) : arguments_(arguments) {}

  /// A field's format spec may contain nested fields, but only one level deep.
  Text fill_in(const Text& format, int depth = 0) {
    const std::string& bytes = format.bytes();
    spend(bytes.size() * 4);
    Text out;
    size_t done = 0;
    for (size_t at = 0; (at = bytes.find_first_of("{}", done)) != npos;) {
      spend(step_cost);
      const bool doubled = bytes[at + 1] == bytes[at];
      out.append(format.slice(done, doubled ? at + 1 : at));
      done = doubled ? at + 2 : end_of_field(bytes, at);
      if (doubled) continue;
      if (depth > 1) fault("the format's fields nest too deeply.");
      out.append(field(std::string_view(bytes).substr(at + 1, done - at - 2), depth));
    }
    out.append(format.slice(done, format.size()));
    return out;
  }

 private:
  static size_t end_of_field(std::string_view format, size_t at) {
    int open = 0;
    for (; at < format.size() && open >= 0; ++at) {
      if (format[at] == '{') ++open;
      if (format[at] == '}' && --open == 0) return at + 1;
    }
    fault("the format has an unmatched brace.");
  }

  static Value as_key(std::string_view name) {
    const bool is_index = !name.empty() && name.find_first_not_of("0123456789") == npos;
    return is_index ? Value(read_integer(name).value()) : Value::string(name);
  }

  Value argument(std::string_view name) {
    const Value key = name.empty() ? Value(next_++) : as_key(name);
    if (key.is_string()) {
      if (const Value* value = find(arguments_.named, key)) return *value;
    } else if (key.integer() < std::ssize(arguments_.positional)) {
      return arguments_.positional[key.integer()];
    }
    fault("format() has no argument for the field {{{:.40}}}.", name);
  }

  Text field(std::string_view rest, int depth) {
    Value value = argument(take_until(rest, ".[!:"));
    while (const char step = take_one_of(rest, ".[")) {
      value = step == '.' ? get_attribute(value, Value::string(take_until(rest, ".[!:")))
                          : get_item(value, as_key(take_until(rest, "]")));
      if (step == '[' && take_one_of(rest, "]") == 0) fault("the format has an unmatched bracket.");
    }
    if (take_one_of(rest, "!") != 0) {
      const char letter = take_one_of(rest, "sra");
      if (letter == 0) fault("a format's conversion is !s, !r or !a.");
      value = converted(value, letter);
    }
    if (take_one_of(rest, ":") == 0 && !rest.empty()) fault("a field of the format lacks a colon.");
    const Text spec = fill_in(Text(std::string(rest)), depth + 1);
    if (spec.size() == 0) return to_text(value);
    return format_value(value, parse_format_spec(spec.bytes(), value.is_number()));
  }

  const Arguments& arguments_;
  int64_t next_ = 0;
};

}  // namespace

Text format_percent(const Text& format, const Value& values) {
  spend(format.size() * 4);
  PercentFields fields(values);
  Text out;
  for (std::string_view rest = format.bytes();;) {
    spend(step_cost);
    const size_t begin = format.size() - rest.size();
    out.append(format.slice(begin, begin + take_until(rest, "%").size()));
    if (take_one_of(rest, "%") == 0) break;
    out.append(take_one_of(rest, "%") != 0 ? Text("%") : fields.take(rest));
  }
  fields.finish();
  return out;
}

Text format_braces(const Text& format, const Arguments& arguments) {
  return BraceFields(arguments).fill_in(format);
}

}  // namespace weft::jinja
