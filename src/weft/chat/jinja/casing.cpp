#include "weft/chat/jinja/casing.h"

#include <array>

#include <utf8proc.h>

#include "weft/chat/jinja/fault.h"
#include "weft/chat/jinja/unicode.h"

namespace weft::jinja {
namespace {

// Unicode's Other_Lowercase and Other_Uppercase, which utf8proc lacks.
constexpr std::u32string_view other_lowercase =
    U"\xAA\xAA\xBA\xBA\u02B0\u02B8\u02C0\u02C1\u02E0\u02E4\u0345\u0345\u037A\u037A\u10FC\u10FC"
    U"\u1D2C\u1D6A\u1D78\u1D78\u1D9B\u1DBF\u2071\u2071\u207F\u207F\u2090\u209C\u2170\u217F"
    U"\u24D0\u24E9\u2C7C\u2C7D\uA69C\uA69D\uA770\uA770\uA7F2\uA7F4\uA7F8\uA7F9\uAB5C\uAB5F"
    U"\uAB69\uAB69\x10780\x10780\x10783\x10785\x10787\x107B0\x107B2\x107BA\x1E030\x1E06D";
constexpr std::u32string_view other_uppercase =
    U"\u2160\u216F\u24B6\u24CF\x1F130\x1F149\x1F150\x1F169\x1F170\x1F189";

bool is_lower(int32_t code) {
  return utf8proc_category(code) == UTF8PROC_CATEGORY_LL || is_in_ranges(code, other_lowercase);
}

bool is_upper(int32_t code) {
  return utf8proc_category(code) == UTF8PROC_CATEGORY_LU || is_in_ranges(code, other_uppercase);
}

bool is_title(int32_t code) { return utf8proc_category(code) == UTF8PROC_CATEGORY_LT; }
bool is_cased(int32_t code) { return is_lower(code) || is_upper(code) || is_title(code); }

std::u32string folded(int32_t code) {
  std::array<int32_t, 4> codes{};
  const auto count =
      utf8proc_decompose_char(code, codes.data(), codes.size(), UTF8PROC_CASEFOLD, nullptr);
  return {codes.begin(), codes.begin() + count};
}

void append_lower(std::string& text, int32_t code, bool ends_word) {
  if (code == U'İ') {
    text += "i\u0307";
  } else {
    append_code(text, code == U'Σ' && ends_word ? U'ς' : utf8proc_tolower(code));
  }
}

/// utf8proc maps only one letter to one. Letters that expand, such as ß, also expand when
/// case-folded, so use the folding.
void append_upper(std::string& text, int32_t code) {
  const std::u32string parts = code < 0x80 || is_upper(code) ? U"" : folded(code);
  if (parts.size() < 2) return append_code(text, utf8proc_toupper(code));
  for (const char32_t part : parts) append_code(text, utf8proc_toupper(part));
}

void append_title(std::string& text, int32_t code) {
  const std::u32string parts = code < 0x80 || !is_lower(code) ? U"" : folded(code);
  const int32_t single = utf8proc_totitle(code);
  if (parts.size() < 2 || is_title(single)) return append_code(text, single);
  bool started = false;
  for (const char32_t part : parts) {
    // Folding turns a subscript iota into a letter.
    append_code(text, !started ? utf8proc_totitle(part) : part == U'ι' ? 0x345 : part);
    started = started || is_cased(part);
  }
}

bool starts_word(int32_t previous) {
  return is_space(previous) ||
         std::u32string_view(U"-({[<").find(static_cast<char32_t>(previous)) != std::string::npos;
}

/// Converts a text incrementally, from left to right.
class Converter {
 public:
  Converter(std::string_view text, Casing casing) : text_(text), casing_(casing) {}

  std::string up_to(size_t end) {
    std::string part;
    while (at_ < end) append_next(part);
    return part;
  }

 private:
  void append_next(std::string& out) {
    const bool first = at_ == 0;
    const int32_t code = next_code(text_, at_);
    if (casing_ == Casing::folded) {
      for (const char32_t part : folded(code)) append_code(out, part);
    } else if (casing_ == Casing::upper || (casing_ == Casing::swapped && is_lower(code)) ||
               (casing_ == Casing::words && starts_word(previous_))) {
      append_upper(out, code);
    } else if ((casing_ == Casing::capitalized && first) ||
               (casing_ == Casing::title && !is_cased(previous_))) {
      append_title(out, code);
    } else if (casing_ == Casing::swapped && !is_upper(code)) {
      append_code(out, code);
    } else {
      append_lower(out, code, code == U'Σ' && ends_word());
    }
    previous_ = code;
  }

  bool ends_word() const {
    size_t next = at_;
    return is_cased(previous_) && (at_ == text_.size() || !is_cased(next_code(text_, next)));
  }

  std::string_view text_;
  Casing casing_;
  size_t at_ = 0;
  int32_t previous_ = ' ';
};

}  // namespace

Text recase(const Text& text, Casing casing) {
  spend(text.size() * 16);
  Converter converter(text.bytes(), casing);
  Text result;
  for (const Run& run : text.runs()) {
    result.append(converter.up_to(run.begin));
    result.append_in_place_of(run, converter.up_to(run.end));
  }
  result.append(converter.up_to(text.size()));
  return result;
}

bool has_casing(std::string_view text, Casing casing) {
  spend(text.size() * 8);
  bool any_cased = false;
  bool in_word = false;
  for (size_t at = 0; at < text.size();) {
    const int32_t code = next_code(text, at);
    const bool fits = casing == Casing::upper   ? is_upper(code)
                      : casing == Casing::lower ? is_lower(code)
                                                : is_lower(code) == in_word;
    in_word = is_cased(code);
    if (in_word && !fits) return false;
    any_cased = any_cased || in_word;
  }
  return any_cased;
}

}  // namespace weft::jinja
