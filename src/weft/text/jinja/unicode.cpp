#include "weft/text/jinja/unicode.h"

#include <algorithm>
#include <array>

#include <utf8proc.h>

#include "weft/text/jinja/fault.h"

namespace weft::jinja {
namespace {

bool starts_code(char byte) { return (byte & 0xC0) != 0x80; }

bool is_among(int32_t code, std::optional<std::string_view> set) {
  if (!set) return is_space(code);
  spend(set->size());
  for (size_t at = 0; at < set->size();) {
    if (next_code(*set, at) == code) return true;
  }
  return false;
}

bool is_cased(int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT) ||
         utf8proc_tolower(code) != utf8proc_toupper(code);
}

void append_lower(std::string& text, int32_t code, bool ends_word) {
  if (code == U'İ') {
    text += "i\u0307";
  } else {
    append_code(text, code == U'Σ' && ends_word ? U'ς' : utf8proc_tolower(code));
  }
}

void append_upper(std::string& text, int32_t code, bool as_title) {
  if (code == U'ß') {
    text += as_title ? "Ss" : "SS";
    return;
  }
  // utf8proc maps one letter to one; those that become several also fold to several.
  std::array<int32_t, 4> folded{};
  if (utf8proc_category(code) != UTF8PROC_CATEGORY_LU &&
      utf8proc_decompose_char(code, folded.data(), folded.size(), UTF8PROC_CASEFOLD, nullptr) > 1) {
    unsupported(fmt::format("the upper case of U+{:04X}", code));
  }
  append_code(text, as_title ? utf8proc_totitle(code) : utf8proc_toupper(code));
}

}  // namespace

int32_t next_code(std::string_view text, size_t& at) {
  if (static_cast<unsigned char>(text[at]) < 0x80) return static_cast<unsigned char>(text[at++]);
  int32_t code = 0;
  const auto size =
      utf8proc_iterate(reinterpret_cast<const uint8_t*>(&text[at]), text.size() - at, &code);
  if (size < 0) fault("the text is not valid UTF-8. Save it in that encoding.");
  at += size;
  return code;
}

void append_code(std::string& text, int32_t code) {
  if (!utf8proc_codepoint_valid(code)) fault("U+{:04X} is not a character.", code);
  std::array<uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(code, bytes.data());
  text.append(reinterpret_cast<const char*>(bytes.data()), size);
}

int64_t count_codes(std::string_view text) {
  spend(text.size());
  return std::ranges::count_if(text, starts_code);
}

std::vector<size_t> code_offsets(std::string_view text) {
  spend(text.size() * sizeof(size_t));
  std::vector<size_t> offsets;
  for (size_t at = 0; at < text.size(); ++at) {
    if (starts_code(text[at])) offsets.push_back(at);
  }
  offsets.push_back(text.size());
  return offsets;
}

bool is_space(int32_t code) {
  if (code < 0x80) return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ');
  const utf8proc_category_t category = utf8proc_category(code);
  return code == 0x85 || (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

bool is_printable(int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

size_t skip_forward(std::string_view text, size_t at, std::optional<std::string_view> set) {
  for (size_t next = at; at < text.size() && is_among(next_code(text, next), set);) {
    spend(4);
    at = next;
  }
  return at;
}

size_t skip_backward(std::string_view text, std::optional<std::string_view> set) {
  size_t end = text.size();
  while (end > 0) {
    spend(4);
    size_t last = end - 1;
    while (last > 0 && !starts_code(text[last])) --last;
    if (size_t at = last; !is_among(next_code(text, at), set)) break;
    end = last;
  }
  return end;
}

Text recase(const Text& text, Casing casing) {
  const std::string& bytes = text.bytes();
  spend(bytes.size() * 16);
  Text result;
  size_t at = 0;
  int32_t previous = ' ';
  const auto convert_up_to = [&](size_t end, int source) {
    std::string part;
    while (at < end) {
      const bool first = at == 0;
      const int32_t code = next_code(bytes, at);
      if (casing == Casing::upper ||
          (casing == Casing::words && (is_space(previous) || is_among(previous, "-({[<")))) {
        append_upper(part, code, false);
      } else if ((casing == Casing::capitalized && first) ||
                 (casing == Casing::title && !is_cased(previous))) {
        append_upper(part, code, true);
      } else {
        size_t next = at;
        const bool last = at == bytes.size() || !is_cased(next_code(bytes, next));
        append_lower(part, code, last && is_cased(previous));
      }
      previous = code;
    }
    result.append(Text(std::move(part), source));
  };
  for (const Run& run : text.runs()) {
    convert_up_to(run.begin, no_label);
    convert_up_to(run.end, run.source);
  }
  convert_up_to(bytes.size(), no_label);
  return result;
}

}  // namespace weft::jinja
