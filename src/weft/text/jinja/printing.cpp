#include "weft/text/jinja/printing.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "weft/text/jinja/fault.h"
#include "weft/text/jinja/unicode.h"

namespace weft::jinja {
namespace {

std::string real_repr(double number) {
  if (std::isnan(number)) return "nan";
  // fmt picks the same digits as Python, and turns to an exponent at the same sizes.
  std::string digits = fmt::format("{}", number);
  if (digits.find_first_of(".en") == std::string::npos) digits += ".0";
  return digits;
}

/// Appends the short escape of `code`, if it is among `codes`.
bool append_escape(std::string& out, int32_t code, std::string_view codes,
                   std::string_view letters) {
  const size_t index = code < 0x80 ? codes.find(static_cast<char>(code)) : std::string::npos;
  if (index == std::string::npos) return false;
  out += {'\\', letters[index]};
  return true;
}

std::string string_repr(const std::string& text) {
  spend(text.size() * 8);
  const auto holds = [&](char character) { return text.find(character) != std::string::npos; };
  const char quote = holds('\'') && !holds('"') ? '"' : '\'';
  std::string out(1, quote);
  for (size_t at = 0; at < text.size();) {
    const int32_t code = next_code(text, at);
    if (append_escape(out, code, "\\\n\r\t", "\\nrt")) continue;
    if (code == quote) out += '\\';
    if (is_printable(code)) {
      append_code(out, code);
    } else {
      out += code < 0x100     ? fmt::format("\\x{:02x}", code)
             : code < 0x10000 ? fmt::format("\\u{:04x}", code)
                              : fmt::format("\\U{:08x}", code);
    }
  }
  return out + quote;
}

Text repr(const Value& value) {
  spend(step_cost);
  const int source = value.source();
  Text out;
  switch (value.kind()) {
    case Kind::undefined: return Text("Undefined");
    case Kind::none: return Text("None", source);
    case Kind::boolean: return Text(value.truthy() ? "True" : "False", source);
    case Kind::integer: return Text(std::to_string(value.integer()), source);
    case Kind::real: return Text(real_repr(value.real()), source);
    case Kind::string: return Text(string_repr(value.bytes()), source);
    case Kind::list:
    case Kind::tuple:
      out.append(value.is(Kind::list) ? "[" : "(");
      for (const Value& item : value.items()) {
        if (out.size() > 1) out.append(", ");
        out.append(repr(item));
      }
      out.append(value.is(Kind::list) ? "]" : value.length() == 1 ? ",)" : ")");
      break;
    case Kind::dict:
      out.append("{");
      for (const auto& [key, item] : value.entries()) {
        if (out.size() > 1) out.append(", ");
        out.append(repr(key));
        out.append(": ");
        out.append(repr(item));
      }
      out.append("}");
      break;
    default: unsupported(fmt::format("printing {}", value.kind_name()));
  }
  return source == no_label ? out : Text(out.bytes(), source);
}

struct JsonWriter {
  bool ascii_only = false;
  bool sort_keys = false;
  std::optional<std::string> indent;
  std::string comma = ", ";
  std::string colon = ": ";

  std::string quote(const std::string& text) const {
    spend(text.size() * 8);
    std::string out = "\"";
    for (size_t at = 0; at < text.size();) {
      const int32_t code = next_code(text, at);
      if (append_escape(out, code, "\"\\\n\r\t\b\f", "\"\\nrtbf")) continue;
      if (code >= ' ' && (code < 0x7F || !ascii_only)) {
        append_code(out, code);
      } else if (code < 0x10000) {
        out += fmt::format("\\u{:04x}", code);
      } else {
        out += fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF));
      }
    }
    return out + '"';
  }

  std::string scalar(const Value& value) const {
    if (value.is_string()) return quote(value.bytes());
    if (value.is(Kind::none)) return "null";
    if (value.is(Kind::boolean)) return value.truthy() ? "true" : "false";
    if (!value.is_number()) value.expected("something that JSON can hold");
    if (std::isnan(value.real())) return "NaN";
    if (std::isinf(value.real())) return value.real() < 0 ? "-Infinity" : "Infinity";
    return repr(value).bytes();
  }

  void break_line(Text& out, int depth) const {
    if (!indent) return;
    out.append("\n");
    spend(depth);
    for (int level = 0; level < depth; ++level) out.append(*indent);
  }

  Text write(const Value& value, int depth) const {
    spend(step_cost);
    const bool is_dict = value.is(Kind::dict);
    if (!is_dict && !value.is(Kind::list) && !value.is(Kind::tuple)) {
      return Text(scalar(value), value.source());
    }
    Entries entries = is_dict ? value.entries() : Entries();
    if (sort_keys) std::ranges::stable_sort(entries, less, &Entries::value_type::first);
    Text out(is_dict ? "{" : "[");
    for (int64_t index = 0; index < value.length(); ++index) {
      if (index > 0) out.append(comma);
      break_line(out, depth + 1);
      if (is_dict) {
        const Value& key = entries[index].first;
        out.append(Text(quote(key.is_string() ? key.bytes() : scalar(key)), key.source()));
        out.append(colon);
      }
      out.append(write(is_dict ? entries[index].second : value.items()[index], depth + 1));
    }
    if (value.truthy()) break_line(out, depth);
    out.append(is_dict ? "}" : "]");
    return value.source() == no_label ? out : Text(out.bytes(), value.source());
  }
};

Value format_field(std::string_view field, const Arguments& arguments, size_t& next) {
  if (field.find_first_of(":!.[{") != std::string::npos) {
    unsupported(fmt::format("the format field {{{}}}", field));
  }
  if (field.size() < 9 && field.find_first_not_of("0123456789") == std::string::npos) {
    const size_t index = field.empty() ? next++ : std::stoul(std::string(field));
    if (index < arguments.positional.size()) return arguments.positional[index];
  } else if (const Value* value = find(arguments.named, Value::string(field))) {
    return *value;
  }
  fault("format() has no argument for the field {{{}}}.", field);
}

}  // namespace

void print(Text& out, const Value& value) {
  if (value.is_string()) {
    out.append(value.text());
  } else if (value.is_defined()) {
    out.append(repr(value));
  }
}

Text to_text(const Value& value) {
  Text text;
  print(text, value);
  return text;
}

Value to_json(const Value& value, const Arguments& arguments) {
  const Items given = arguments.bind({"ensure_ascii", "indent", "separators", "sort_keys"});
  JsonWriter writer{.ascii_only = given[0].truthy(), .sort_keys = given[3].truthy()};
  if (const Value& indent = given[1]; !indent.is_absent()) {
    if (!indent.is_string()) check_size(indent.integer());
    writer.indent = indent.is_string() ? indent.bytes()
                                       : std::string(std::max<int64_t>(indent.integer(), 0), ' ');
    spend(writer.indent->size());
    writer.comma = ",";
  }
  if (!given[2].is_absent()) {
    const Items separators = given[2].iterate();
    if (separators.size() != 2) given[2].expected("two separators");
    writer.comma = separators[0].bytes();
    writer.colon = separators[1].bytes();
  }
  return writer.write(value, 0);
}

Text escape_html(const Value& value) {
  Text text = to_text(value);
  if (value.is(Kind::markup)) return text;
  Text out;
  size_t done = 0;
  for (size_t at = 0; (at = text.bytes().find_first_of("&<>\"'", done)) != std::string::npos;) {
    const char character = text.bytes()[at];
    out.append(text.slice(done, at));
    out.append(Text(character == '&'   ? "&amp;"
                    : character == '<' ? "&lt;"
                    : character == '>' ? "&gt;"
                    : character == '"' ? "&#34;"
                                       : "&#39;",
                    text.slice(at, at + 1).source()));
    done = at + 1;
  }
  out.append(text.slice(done, text.size()));
  return out;
}

Text format_percent(const Text& format, const Value& values) {
  const Items items = values.is(Kind::tuple) ? values.iterate() : Items{values};
  Text out;
  size_t done = 0;
  size_t used = 0;
  for (size_t at = 0; (at = format.bytes().find('%', done)) != std::string::npos; done = at + 2) {
    spend(step_cost);
    out.append(format.slice(done, at));
    const char letter = format.bytes()[at + 1];
    if (letter == '%') {
      out.append("%");
    } else if (used == items.size()) {
      fault("the format has more fields than values.");
    } else if (letter == 's' || (letter == 'd' && items[used].is(Kind::integer))) {
      print(out, items[used++]);
    } else if (letter == 'r') {
      out.append(repr(items[used++]));
    } else {
      unsupported("formats other than %s, %r, and %d of an integer");
    }
  }
  // Python takes a lone value that has items for a table of named fields, none of them needed.
  const bool is_table = !values.is_defined() || values.is(Kind::list) || values.is(Kind::dict);
  if (used < items.size() && !is_table) fault("the format has fewer fields than values.");
  out.append(format.slice(done, format.size()));
  return out;
}

Text format_braces(const Text& format, const Arguments& arguments) {
  const std::string& bytes = format.bytes();
  Text out;
  size_t done = 0;
  size_t next = 0;
  for (size_t at = 0; (at = bytes.find_first_of("{}", done)) != std::string::npos;) {
    spend(step_cost);
    if (bytes[at + 1] == bytes[at]) {
      out.append(format.slice(done, at + 1));
      done = at + 2;
      continue;
    }
    const size_t close = bytes.find('}', at);
    if (close == at || close == std::string::npos) fault("the format has an unmatched brace.");
    out.append(format.slice(done, at));
    print(out, format_field(bytes.substr(at + 1, close - at - 1), arguments, next));
    done = close + 1;
  }
  out.append(format.slice(done, format.size()));
  return out;
}

}  // namespace weft::jinja
