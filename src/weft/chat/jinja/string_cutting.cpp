// The string methods that return new strings.

#include <algorithm>
#include <optional>

#include "weft/chat/jinja/casing.h"
#include "weft/chat/jinja/fault.h"
#include "weft/chat/jinja/format_spec.h"
#include "weft/chat/jinja/formatting.h"
#include "weft/chat/jinja/operators.h"
#include "weft/chat/jinja/printing.h"
#include "weft/chat/jinja/tables.h"
#include "weft/chat/jinja/unicode.h"

namespace weft::jinja {
namespace {

/// Converts a count to a limit. A negative or missing count means no limit.
size_t limit_from(const Value& count) {
  return count.is_absent() || count.integer() < 0 ? npos : count.integer();
}

template <bool Left, bool Right>
Value strip(const Value& self, const Arguments& arguments) {
  const Value chars = arguments.bind({"chars"})[0];
  std::optional<std::string_view> set;
  if (!chars.is_absent()) set = chars.bytes();
  const size_t begin = Left ? skip_forward(self.bytes(), 0, set) : 0;
  const size_t end = Right ? skip_backward(self.bytes(), set) : self.bytes().size();
  if (begin == 0 && end == self.bytes().size()) return self;
  return self.text().slice(begin, std::max(begin, end));
}

template <Casing To>
Value change_case(const Value& self, const Arguments& arguments) {
  arguments.bind({});
  return recase(self.text(), To);
}

Items split_at(const Text& text, const std::string& separator, size_t most) {
  if (separator.empty()) fault("the separator is empty; expected at least one character.");
  Items parts;
  size_t done = 0;
  for (size_t at = 0;
       parts.size() < most && (at = find_text(text.bytes(), separator, done)) != npos;) {
    parts.emplace_back(text.slice(done, at));
    done = at + separator.size();
  }
  parts.emplace_back(text.slice(done, text.size()));
  return parts;
}

Value split(const Value& self, const Arguments& arguments) {
  const Items given = arguments.bind({"sep", "maxsplit"});
  const size_t most = limit_from(given[1]);
  if (!given[0].is_absent()) return split_at(self.text(), given[0].bytes(), most);
  const std::string& bytes = self.bytes();
  Items words;
  for (size_t end = 0, begin = 0; (begin = skip_forward(bytes, end)) < bytes.size();) {
    end = words.size() < most ? begin : bytes.size();
    for (size_t next = end; end < bytes.size() && !is_space(next_code(bytes, next));) end = next;
    words.emplace_back(self.text().slice(begin, end));
  }
  return words;
}

Value rsplit(const Value& self, const Arguments& arguments) {
  Items given = arguments.bind({"sep", "maxsplit"});
  if (!given[0].is_absent()) given[0] = reversed(given[0]);
  Items parts = reversed(split(reversed(self), {given})).items();
  for (Value& part : parts) part = reversed(part);
  return parts;
}

Value splitlines(const Value& self, const Arguments& arguments) {
  const bool keep_ends = arguments.bind({"keepends"})[0].truthy();
  constexpr std::u32string_view breaks = U"\n\r\v\f\x1C\x1D\x1E\x85\u2028\u2029";
  const std::string& bytes = self.bytes();
  spend(bytes.size() * 4);
  Items lines;
  size_t begin = 0;
  for (size_t at = 0; at < bytes.size();) {
    const size_t end = at;
    const int32_t code = next_code(bytes, at);
    if (breaks.find(static_cast<char32_t>(code)) == npos) continue;
    if (code == '\r' && bytes[at] == '\n') ++at;
    lines.emplace_back(self.text().slice(begin, keep_ends ? at : end));
    begin = at;
  }
  if (begin < bytes.size()) lines.emplace_back(self.text().slice(begin, bytes.size()));
  return lines;
}

Value replace(const Value& self, const Arguments& arguments) {
  const Items given = arguments.bind({"old", "new", "count"});
  const Text& text = self.text();
  const std::string& old = given[0].bytes();
  const Text& fresh = given[1].text();
  Text out;
  size_t done = 0;
  size_t at = 0;
  for (size_t left = limit_from(given[2]);
       left > 0 && (at = find_text(text.bytes(), old, at)) != npos; --left) {
    spend(step_cost);
    out.append(text.slice(done, at));
    done = at + old.size();
    // A replacement for part of an input keeps that input's label.
    const int source = text.slice(at, done).source();
    out.append(source == no_label ? fresh : Text(fresh.bytes(), source));
    if (old.empty() && at == text.size()) break;
    if (old.empty()) next_code(text.bytes(), at);
    at += old.size();
  }
  out.append(text.slice(done, text.size()));
  return out;
}

template <bool AtStart>
Value partition(const Value& self, const Arguments& arguments) {
  const Value separator = arguments.bind({"sep"})[0].text();
  const Items parts = (AtStart ? split : rsplit)(self, {{separator, 1}}).items();
  if (parts.size() == 1) {
    return {AtStart ? Items{self, Text(), Text()} : Items{Text(), Text(), self}, Kind::tuple};
  }
  const size_t begin = parts[0].bytes().size();
  const Text middle = self.text().slice(begin, begin + separator.bytes().size());
  return {Items{parts[0], middle, parts[1]}, Kind::tuple};
}

template <bool AtStart>
Value remove_affix(const Value& self, const Arguments& arguments) {
  const std::string affix = arguments.bind({"affix"})[0].bytes();
  spend(affix.size());
  const std::string& bytes = self.bytes();
  if (!(AtStart ? bytes.starts_with(affix) : bytes.ends_with(affix))) return self;
  return AtStart ? self.text().slice(affix.size(), bytes.size())
                 : self.text().slice(0, bytes.size() - affix.size());
}

int64_t room_beside(const Value& self, const Value& width) {
  return std::max(width.integer(), self.length()) - self.length();
}

template <char Align>
Value justify(const Value& self, const Arguments& arguments) {
  const Items given = arguments.bind({"width", "fillchar"});
  const Value fill = given[1].or_else(Value::string(" "));
  if (fill.length() != 1) fill.expected("one character to fill with");
  const int64_t room = room_beside(self, given[0]);
  // As in Python, an odd fill character goes to the left if the width is odd.
  const int64_t half = room / 2 + (room & given[0].integer() & 1);
  const int64_t left = Align == '<' ? 0 : Align == '>' ? room : half;
  return padded(self.text(), left, room - left, fill.bytes());
}

Value fill_with_zeros(const Value& self, const Arguments& arguments) {
  const Text& text = self.text();
  const size_t sign = text.bytes().starts_with('-') || text.bytes().starts_with('+') ? 1 : 0;
  const int64_t room = room_beside(self, arguments.bind({"width"})[0]);
  Text out = padded(text.slice(0, sign), 0, room, "0");
  out.append(text.slice(sign, text.size()));
  return out;
}

Value expand_tabs(const Value& self, const Arguments& arguments) {
  const int64_t size = arguments.bind({"tabsize"})[0].or_else(8).integer();
  Text out;
  int64_t column = 0;
  for (const Value& letter : self.iterate()) {
    const std::string& bytes = letter.bytes();
    if (bytes == "\t") {
      const Text spaces = padded({}, size > 0 ? size - column % size : 0, 0, " ");
      out.append(Text(spaces.bytes(), letter.source()));
    } else {
      out.append(letter.text());
    }
    column = bytes == "\t" || bytes == "\n" || bytes == "\r" ? 0 : column + 1;
  }
  return out;
}

Value join_strings(const Value& self, const Arguments& arguments) {
  const Items items = arguments.bind({"iterable"})[0].iterate();
  for (const Value& item : items) {
    if (!item.is_string()) item.expected("a string to join");
  }
  return join(items, self.text());
}

Value format(const Value& self, const Arguments& arguments) {
  return format_braces(self.text(), arguments);
}

Value format_map(const Value& self, const Arguments& arguments) {
  const Entries fields = arguments.bind({"mapping"})[0].entries();
  spend(fields.size() * step_cost);
  return format_braces(self.text(), {.named = fields});
}

}  // namespace

Table string_cutting_methods() {
  return {
      {"strip", strip<true, true>},
      {"lstrip", strip<true, false>},
      {"rstrip", strip<false, true>},
      {"lower", change_case<Casing::lower>},
      {"upper", change_case<Casing::upper>},
      {"title", change_case<Casing::title>},
      {"capitalize", change_case<Casing::capitalized>},
      {"casefold", change_case<Casing::folded>},
      {"swapcase", change_case<Casing::swapped>},
      {"split", split},
      {"rsplit", rsplit},
      {"splitlines", splitlines},
      {"partition", partition<true>},
      {"rpartition", partition<false>},
      {"replace", replace},
      {"removeprefix", remove_affix<true>},
      {"removesuffix", remove_affix<false>},
      {"ljust", justify<'<'>},
      {"rjust", justify<'>'>},
      {"center", justify<'^'>},
      {"zfill", fill_with_zeros},
      {"expandtabs", expand_tabs},
      {"join", join_strings},
      {"format", format},
      {"format_map", format_map},
  };
}

}  // namespace weft::jinja
