// The string methods that search or test a string.

#include <algorithm>
#include <optional>

#include "weft/chat/jinja/casing.h"
#include "weft/chat/jinja/fault.h"
#include "weft/chat/jinja/tables.h"
#include "weft/chat/jinja/unicode.h"

namespace weft::jinja {
namespace {

/// The part that the arguments `start` and `end` select.
struct Window {
  std::string_view bytes;
  int64_t first = 0;  ///< in characters
};

/// Nothing if the start is after the end; then not even an empty string is found.
std::optional<Window> window(const Value& self, const Value& start, const Value& end) {
  const std::string_view bytes = self.bytes();
  if (start.is_absent() && end.is_absent()) return Window{bytes};
  const std::vector<size_t> offsets = code_offsets(bytes);
  const int64_t size = std::ssize(offsets) - 1;
  const auto place = [&](const Value& bound, int64_t usual) {
    const int64_t index = bound.is_absent() ? usual : bound.integer();
    return index < 0 ? std::max<int64_t>(index + size, 0) : index;
  };
  const int64_t first = place(start, 0);
  const int64_t last = std::min(place(end, size), size);
  if (first > last) return {};
  return Window{bytes.substr(offsets[first], offsets[last] - offsets[first]), first};
}

template <bool AtStart>
Value has_affix(const Value& self, const Arguments& arguments) {
  const Items given = arguments.bind({"affix", "start", "end"});
  const std::optional<Window> part = window(self, given[1], given[2]);
  const auto fits = [&](const Value& choice) {
    const std::string& affix = choice.bytes();
    spend(affix.size());
    return part && (AtStart ? part->bytes.starts_with(affix) : part->bytes.ends_with(affix));
  };
  return given[0].is(Kind::tuple) ? std::ranges::any_of(given[0].iterate(), fits) : fits(given[0]);
}

size_t find_last(std::string_view text, std::string_view part) {
  spend(text.size() + part.size());
  const size_t from_end =
      find_text(std::string(text.rbegin(), text.rend()), std::string(part.rbegin(), part.rend()));
  return from_end == npos ? npos : text.size() - from_end - part.size();
}

template <bool FromStart>
Value find_place(const Value& self, const Arguments& arguments) {
  const Items given = arguments.bind({"sub", "start", "end"});
  const std::string& wanted = given[0].bytes();
  const std::optional<Window> part = window(self, given[1], given[2]);
  if (!part) return -1;
  const size_t at = FromStart ? find_text(part->bytes, wanted) : find_last(part->bytes, wanted);
  return at == npos ? -1 : part->first + count_codes(part->bytes.substr(0, at));
}

template <bool FromStart>
Value index(const Value& self, const Arguments& arguments) {
  Value place = find_place<FromStart>(self, arguments);
  if (place.integer() < 0) fault("index() does not find its text in the string.");
  return place;
}

Value count(const Value& self, const Arguments& arguments) {
  const Items given = arguments.bind({"sub", "start", "end"});
  const std::string& wanted = given[0].bytes();
  const std::optional<Window> part = window(self, given[1], given[2]);
  if (!part) return 0;
  if (wanted.empty()) return count_codes(part->bytes) + 1;
  int64_t found = 0;
  for (size_t at = 0; (at = find_text(part->bytes, wanted, at)) != npos; at += wanted.size()) {
    spend(step_cost);
    ++found;
  }
  return found;
}

template <bool (*Holds)(int32_t), bool IfEmpty = false>
Value all_are(const Value& self) {
  const std::string& bytes = self.bytes();
  for (size_t at = 0; at < bytes.size();) {
    spend(8);
    if (!Holds(next_code(bytes, at))) return false;
  }
  return IfEmpty || !bytes.empty();
}

bool is_ascii(int32_t code) { return code < 0x80; }

template <Casing Wanted>
Value is_in_case(const Value& self) {
  return has_casing(self.bytes(), Wanted);
}

}  // namespace

Table string_inspecting_methods() {
  return {
      {"startswith", has_affix<true>},
      {"endswith", has_affix<false>},
      {"find", find_place<true>},
      {"rfind", find_place<false>},
      {"index", index<true>},
      {"rindex", index<false>},
      {"count", count},
      {"isalnum", plain<all_are<is_alphanumeric>>},
      {"isalpha", plain<all_are<is_alpha>>},
      {"isascii", plain<all_are<is_ascii, true>>},
      {"isdecimal", plain<all_are<is_decimal>>},
      {"isdigit", plain<all_are<is_digit>>},
      {"isnumeric", plain<all_are<is_numeric>>},
      {"isprintable", plain<all_are<is_printable, true>>},
      {"isspace", plain<all_are<is_space>>},
      {"islower", plain<is_in_case<Casing::lower>>},
      {"isupper", plain<is_in_case<Casing::upper>>},
      {"istitle", plain<is_in_case<Casing::title>>},
  };
}

}  // namespace weft::jinja
