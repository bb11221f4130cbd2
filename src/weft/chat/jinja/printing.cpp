#include "weft/chat/jinja/printing.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "weft/chat/jinja/fault.h"
#include "weft/chat/jinja/unicode.h"

namespace weft::jinja {
namespace {

std::string real_repr(double number) {
  if (std::isnan(number)) return "nan";
  // fmt picks the same digits as Python, and switches to an exponent at the same magnitudes.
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

std::string escaped_code(int32_t code) {
  return code < 0x100     ? fmt::format("\\x{:02x}", code)
         : code < 0x10000 ? fmt::format("\\u{:04x}", code)
                          : fmt::format("\\U{:08x}", code);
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
      out += escaped_code(code);
    }
  }
  return out + quote;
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
    const auto is_plain = [&](unsigned char byte) {
      return byte >= ' ' && byte != '"' && byte != '\\' && (byte < 0x7F || !ascii_only);
    };
    for (size_t at = 0; at < text.size();) {
      const size_t end = std::find_if_not(text.begin() + at, text.end(), is_plain) - text.begin();
      out.append(text, at, end - at);
      at = end;
      if (at == text.size()) break;
      const int32_t code = next_code(text, at);
      if (append_escape(out, code, "\"\\\n\r\t\b\f", "\"\\nrtbf")) continue;
      if (code < 0x10000) {
        out += fmt::format("\\u{:04x}", code);
      } else {
        out += fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF));
      }
    }
    out += '"';
    return out;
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

  /// If the value comes from an input, all of its JSON gets that input's label.
  void write(Text& out, const Value& value, int depth) const {
    if (value.source() == no_label) return write_unlabelled(out, value, depth);
    Text text;
    write_unlabelled(text, value, depth);
    out.append_in_place_of({.source = value.source()}, text.bytes());
  }

  void write_unlabelled(Text& out, const Value& value, int depth) const {
    spend(step_cost);
    const bool is_dict = value.is(Kind::dict);
    if (!is_dict && !value.is(Kind::list) && !value.is(Kind::tuple))
      return out.append(scalar(value));
    Entries sorted = is_dict && sort_keys ? value.entries() : Entries();
    std::ranges::stable_sort(sorted, less, &Entries::value_type::first);
    out.append(is_dict ? "{" : "[");
    for (int64_t index = 0; index < value.length(); ++index) {
      if (index > 0) out.append(comma);
      break_line(out, depth + 1);
      if (!is_dict) {
        write(out, value.items()[index], depth + 1);
        continue;
      }
      const auto& [key, item] = (sort_keys ? sorted : value.entries())[index];
      write(out, key.is_string() ? key : Text(scalar(key)), depth);
      out.append(colon);
      write(out, item, depth + 1);
    }
    if (value.truthy()) break_line(out, depth);
    out.append(is_dict ? "}" : "]");
  }
};

}  // namespace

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
    case Kind::markup: return Text(fmt::format("Markup({})", string_repr(value.bytes())), source);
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

Text ascii_repr(const Value& value) {
  const std::string text = repr(value).bytes();
  std::string out;
  for (size_t at = 0; at < text.size();) {
    const int32_t code = next_code(text, at);
    out += code < 0x80 ? std::string(1, static_cast<char>(code)) : escaped_code(code);
  }
  return Text(std::move(out), value.source());
}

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

Value as_string(const Value& value) { return value.is_string() ? value : to_text(value); }

Text join(const Items& items, const Text& separator) {
  Text out;
  for (const Value& item : items) {
    spend(step_cost);
    if (&item != items.data()) out.append(separator);
    print(out, item);
  }
  return out;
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
  Text out;
  writer.write(out, value, 0);
  return out;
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

}  // namespace weft::jinja
