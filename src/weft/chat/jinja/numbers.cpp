#include "weft/chat/jinja/numbers.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <limits>
#include <string>

#include "weft/chat/jinja/fault.h"
#include "weft/chat/jinja/unicode.h"

namespace weft::jinja {
namespace {

struct Numeral {
  bool negative = false;
  std::string_view digits;
};

Numeral without_sign_and_spaces(std::string_view text) {
  spend(text.size() * 8);
  text = text.substr(0, skip_backward(text));
  text.remove_prefix(skip_forward(text, 0));
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  if (size_t at = 0; !text.empty() && is_decimal(next_code(text, at)) && at > 1) {
    unsupported("reading digits other than 0 to 9");
  }
  return {negative, text};
}

/// Drops the underscores between two digits. Any other underscore makes the number invalid.
std::string without_underscores(std::string_view text, bool letters_are_digits) {
  const auto holds_digit = [&](size_t at) {
    if (at >= text.size()) return false;
    const auto byte = static_cast<unsigned char>(text[at]);
    return (letters_are_digits ? std::isalnum(byte) : std::isdigit(byte)) != 0;
  };
  std::string digits;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '_' || !holds_digit(at - 1) || !holds_digit(at + 1)) digits += text[at];
  }
  return digits;
}

template <typename Number, typename... Base>
std::optional<Number> read_all(const std::string& digits, Base... base) {
  Number number{};
  const char* last = digits.data() + digits.size();
  const auto [end, error] = std::from_chars(digits.data(), last, number, base...);
  if (end != last || error == std::errc::invalid_argument) return {};
  if (error != std::errc()) too_large_number();
  return number;
}

int base_of_prefix(std::string_view digits) {
  const int letter = digits.size() > 2 && digits[0] == '0' ? digits[1] | 0x20 : 0;
  return letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 0;
}

}  // namespace

std::optional<int64_t> read_integer(std::string_view text, int64_t base) {
  const Numeral numeral = without_sign_and_spaces(text);
  std::string digits = without_underscores(numeral.digits, true);
  if (const int named = base_of_prefix(digits); named != 0 && (base == 0 || base == named)) {
    base = named;
    digits.erase(0, 2);
  }
  if (base == 0) base = 10;
  if (base < 2 || base > 36) return {};
  const auto size = read_all<uint64_t>(digits, static_cast<int>(base));
  if (!size) return {};
  if (*size > std::numeric_limits<int64_t>::max()) too_large_number();
  return static_cast<int64_t>(*size) * (numeral.negative ? -1 : 1);
}

std::optional<double> read_real(std::string_view text) {
  const Numeral numeral = without_sign_and_spaces(text);
  // from_chars would accept a second sign, and nan(…).
  if (numeral.digits.starts_with('-') || numeral.digits.ends_with(')')) return {};
  const auto size = read_all<double>(without_underscores(numeral.digits, false));
  return size && numeral.negative ? -*size : size;
}

}  // namespace weft::jinja
