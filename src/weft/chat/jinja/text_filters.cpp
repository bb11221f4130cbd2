#include <cctype>

#include "weft/chat/jinja/builtins.h"
#include "weft/chat/jinja/casing.h"
#include "weft/chat/jinja/fault.h"
#include "weft/chat/jinja/operators.h"
#include "weft/chat/jinja/printing.h"
#include "weft/chat/jinja/tables.h"
#include "weft/chat/jinja/unicode.h"

namespace weft::jinja {
namespace {

Value indent(const Value& subject, const Arguments& arguments) {
  const Items given = arguments.bind({"width", "first", "blank"});
  const Value margin = given[0].is_string()
                           ? given[0]
                           : operate(Operator::multiply, Value::string(" "), given[0].or_else(4));
  const Value lines =
      call_method(operate(Operator::add, subject, Value::string("\n")), "splitlines", {});
  Text out;
  for (const Value& line : lines.items()) {
    const bool first = &line == lines.items().data();
    if (!first) out.append("\n");
    if (first ? given[1].truthy() : given[2].truthy() || line.truthy()) out.append(margin.text());
    out.append(line.text());
  }
  return {std::move(out), subject.kind()};
}

Value trim(const Value& subject, const Arguments& arguments) {
  return call_method(as_string(subject), "strip", arguments);
}

Value replace_filter(const Value& subject, const Arguments& arguments) {
  const Items given = arguments.bind({"old", "new", "count"});
  return call_method(to_text(subject), "replace",
                     {{to_text(given[0]), to_text(given[1]), given[2]}});
}

Value format_filter(const Value& subject, const Arguments& arguments) {
  const auto& [positional, named] = arguments;
  if (!positional.empty() && !named.empty()) fault("format's values must all have names, or none.");
  return operate(Operator::remainder, as_string(subject),
                 named.empty() ? Value(positional, Kind::tuple) : Value::dict(named));
}

Value center(const Value& subject, const Arguments& arguments) {
  return call_method(as_string(subject), "center", {{arguments.bind({"width"})[0].or_else(80)}});
}

Value truncate(const Value& subject, const Arguments& arguments) {
  const Items given = arguments.bind({"length", "killwords", "end", "leeway"});
  const int64_t length = given[0].or_else(255).integer();
  const Value end = given[2].or_else(Value::string("..."));
  const int64_t leeway = given[3].is_absent() ? 5 : given[3].integer();
  if (length < end.length() || leeway < 0) {
    fault("truncate needs a length that has room for its ending, and a leeway of 0 or more.");
  }
  if (subject.length() - length <= leeway) return subject;
  Value kept = get_slice(subject, Value::none(), length - end.length(), Value::none());
  if (!given[1].truthy()) kept = call_method(kept, "rsplit", {{Value::string(" "), 1}}).items()[0];
  return operate(Operator::add, kept, end);
}

Value count_words(const Value& subject) {
  const std::string text = to_text(subject).bytes();
  spend(text.size() * 8);
  int64_t count = 0;
  bool in_word = false;
  for (size_t at = 0; at < text.size();) {
    const bool was_in_word = std::exchange(in_word, is_word_character(next_code(text, at)));
    if (in_word && !was_in_word) ++count;
  }
  return count;
}

Text url_quoted(const Value& value, bool in_query) {
  const Text text = to_text(value);
  spend(text.size() * 8);
  std::string out;
  for (const char byte : text.bytes()) {
    const auto code = static_cast<unsigned char>(byte);
    const bool is_safe = (code < 0x80 && std::isalnum(code) != 0) || (byte == '/' && !in_query) ||
                         std::string_view("_.-~").find(byte) != std::string::npos;
    out += is_safe                   ? std::string(1, byte)
           : byte == ' ' && in_query ? "+"
                                     : fmt::format("%{:02X}", code);
  }
  return Text(std::move(out), text.source());
}

Value url_encode(const Value& subject) {
  if (subject.is_string() || !apply_test("iterable", subject, {}))
    return url_quoted(subject, false);
  Items fields;
  for (const Value& item :
       (subject.is(Kind::dict) ? call_method(subject, "items", {}) : subject).iterate()) {
    const Items pair = item.iterate();
    if (pair.size() != 2) item.expected("a key and a value");
    fields.emplace_back(join({url_quoted(pair[0], true), url_quoted(pair[1], true)}, Text("=")));
  }
  return join(fields, Text("&"));
}

Value xml_attributes(const Value& subject, const Arguments& arguments) {
  const bool leading_space = arguments.bind({"autospace"})[0].or_else(true).truthy();
  Text out;
  for (const auto& [key, value] : subject.entries()) {
    spend(step_cost);
    if (value.is_absent()) continue;
    if (key.bytes().find_first_of(" \t\n\r\f\v/>=") != std::string::npos) {
      fault("\"{:.40}\" cannot be the name of an attribute.", key.bytes());
    }
    if (leading_space || out.size() > 0) out.append(" ");
    out.append(join({escape_html(key), escape_html(value)}, Text("=\"")));
    out.append("\"");
  }
  return out;
}

Value force_escape(const Value& subject) { return {escape_html(to_text(subject)), Kind::markup}; }
Value safe(const Value& subject) { return {to_text(subject), Kind::markup}; }
Value escape(const Value& subject) { return {escape_html(subject), Kind::markup}; }
Value lower(const Value& subject) { return call_method(as_string(subject), "lower", {}); }
Value upper(const Value& subject) { return call_method(as_string(subject), "upper", {}); }
Value capitalize(const Value& subject) { return call_method(as_string(subject), "capitalize", {}); }
Value title(const Value& subject) { return recase(to_text(subject), Casing::words); }

}  // namespace

Table text_filters() {
  return {
      {"capitalize", plain<capitalize>},
      {"center", center},
      {"e", plain<escape>},
      {"escape", plain<escape>},
      {"forceescape", plain<force_escape>},
      {"format", format_filter},
      {"indent", indent},
      {"lower", plain<lower>},
      {"replace", replace_filter},
      {"safe", plain<safe>},
      {"string", plain<as_string>},
      {"title", plain<title>},
      {"tojson", to_json},
      {"trim", trim},
      {"truncate", truncate},
      {"upper", plain<upper>},
      {"urlencode", plain<url_encode>},
      {"wordcount", plain<count_words>},
      {"wordwrap", wrap_words},
      {"xmlattr", xml_attributes},
  };
}

}  // namespace weft::jinja
