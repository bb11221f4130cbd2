#include "weft/chat/jinja/unicode.h"

#include <algorithm>
#include <array>
#include <cstring>

#include <utf8proc.h>

#include "weft/chat/jinja/fault.h"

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

bool is_in_ranges(int32_t code, std::u32string_view ranges) {
  const auto letter = static_cast<char32_t>(code);
  for (size_t at = 0; at < ranges.size() && ranges[at] <= letter; at += 2) {
    if (letter <= ranges[at + 1]) return true;
  }
  return false;
}

bool is_alpha(int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO;
}

bool is_decimal(int32_t code) { return utf8proc_category(code) == UTF8PROC_CATEGORY_ND; }

bool is_digit(int32_t code) {
  // Unicode's Numeric_Type=Digit, which utf8proc lacks: superscripts, digits in circles and such.
  constexpr std::u32string_view others =
      U"\xB2\xB3\xB9\xB9\u1369\u1371\u19DA\u19DA\u2070\u2070\u2074\u2079\u2080\u2089\u2460\u2468"
      U"\u2474\u247C\u2488\u2490\u24EA\u24EA\u24F5\u24FD\u24FF\u24FF\u2776\u277E\u2780\u2788"
      U"\u278A\u2792\x10A40\x10A43\x10E60\x10E68\x11052\x1105A\x1F100\x1F10A";
  return is_decimal(code) || is_in_ranges(code, others);
}

bool is_numeric(int32_t code) {
  constexpr std::u32string_view ideographs =
      U"㐅㒃㠪㭍一七万三两九二五亖京亿什仟仨伍佰俩倆億兆兩八六十千卄卅卌叁参參叄四壱壹幺廾廿弌弍弎"
      U"弐拐拾捌柒洞漆玖百皕秭肆萬貮貳贰鈎钩阡陆陌陸零\uF96B\uF973\uF978\uF9B2\uF9D1\uF9D3\uF9FD"
      U"𠀁𠁤𠃢𠄡𠤪𠦃𠦌𠦜𠫪𠫽𠬙𢎐𢦘𣬛𦉭\x2F890";
  const utf8proc_category_t category = utf8proc_category(code);
  return (category >= UTF8PROC_CATEGORY_ND && category <= UTF8PROC_CATEGORY_NO) ||
         (is_alpha(code) && ideographs.find(static_cast<char32_t>(code)) != std::u32string::npos);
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

size_t find_text(std::string_view text, std::string_view part, size_t from) {
  if (part.empty()) return from;
  const void* found = memmem(text.data() + from, text.size() - from, part.data(), part.size());
  const size_t end = found != nullptr ? static_cast<const char*>(found) - text.data() : text.size();
  spend(end - from + part.size());
  return found != nullptr ? end : std::string::npos;
}

}  // namespace weft::jinja
