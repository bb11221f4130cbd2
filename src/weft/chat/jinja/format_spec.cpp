#include "weft/chat/jinja/format_spec.h"

#include <algorithm>
#include <cmath>

#include "weft/chat/jinja/fault.h"
#include "weft/chat/jinja/operators.h"
#include "weft/chat/jinja/printing.h"
#include "weft/chat/jinja/unicode.h"

namespace weft::jinja {
namespace {

bool is_one_of(char letter, std::string_view choices) { return choices.find(letter) != npos; }

[[noreturn]] void misfit(const Value& value) {
  fault("the format does not suit {}.", value.kind_name());
}

Text aligned(const Text& text, const FormatSpec& spec, char usual) {
  if (spec.width == 0) return text;
  const int64_t room = spec.width - count_codes(text.bytes());
  const char align = spec.align != 0 ? spec.align : usual;
  const int64_t left = align == '<' ? 0 : align == '^' ? room / 2 : room;
  return padded(text, left, room - left, spec.fill);
}

/// A precision without a type: like `g`, but fixed notation always has a fractional part.
std::string with_significant_digits(double size, int64_t digits) {
  std::string text = fmt::format("{:.{}g}", size, digits);
  if (text.find_first_of(".en") != npos) return text;
  if (std::ssize(text) < digits) return text + ".0";
  text = fmt::format("{:.{}e}", size, digits - 1);
  const size_t exponent = text.find('e');
  size_t end = exponent;
  while (end > 1 && is_one_of(text[end - 1], "0.")) --end;
  return text.erase(end, exponent - end);
}

std::string real_digits(double size, const FormatSpec& spec) {
  constexpr int64_t most_digits = 500;
  if (spec.precision > most_digits) unsupported("this many digits in a format");
  spend(most_digits);
  if (spec.type == 0 && spec.precision < 0) return repr(size).bytes();
  if (spec.type == 0) return with_significant_digits(size, std::max<int64_t>(spec.precision, 1));
  const bool percent = spec.type == '%';
  const char type = percent ? 'f' : spec.type == 'n' ? 'g' : spec.type;
  const int64_t precision =
      spec.precision < 0 ? 6 : std::max<int64_t>(spec.precision, is_one_of(type, "gG") ? 1 : 0);
  const std::string format =
      fmt::format("{{:{}.{}{}}}", spec.alternate ? "#" : "", precision, type);
  return fmt::format(fmt::runtime(format), percent ? size * 100 : size) + (percent ? "%" : "");
}

std::string integer_digits(int64_t number, const FormatSpec& spec) {
  const uint64_t size = number < 0 ? -static_cast<uint64_t>(number) : number;
  const char type = is_one_of(spec.type, "boxX") ? spec.type : 'd';
  const Text digits(fmt::format(fmt::runtime(fmt::format("{{:{}}}", type)), size));
  return padded(digits, spec.least_digits - std::ssize(digits.bytes()), 0, "0").bytes();
}

/// Inserts group separators before the decimal point, also into the zeros that pad to `width`.
std::string grouped(const std::string& number, const FormatSpec& spec, int64_t width) {
  const bool is_decimal_number = !is_one_of(spec.type, "boxX");
  const int64_t group = is_decimal_number ? 3 : 4;
  const size_t end = is_decimal_number ? number.find_first_not_of("0123456789") : npos;
  if (end == 0) return number;
  const Text whole(number.substr(0, end));
  const std::string rest = number.substr(whole.size());
  width -= std::ssize(rest);
  const int64_t zeros = width - (width - 1) / (group + 1) - std::ssize(whole.bytes());
  const std::string digits = padded(whole, zeros, 0, "0").bytes();
  std::string out;
  for (size_t at = 0; at < digits.size(); ++at) {
    if (at > 0 && (digits.size() - at) % group == 0) out += spec.grouping;
    out += digits[at];
  }
  return out + rest;
}

Text format_number(const Value& value, const FormatSpec& spec) {
  const bool as_integer = value.is_whole() && (spec.type == 0 || is_one_of(spec.type, "bdnoxX"));
  if (as_integer ? spec.precision >= 0 : spec.type != 0 && !is_one_of(spec.type, "eEfFgGn%")) {
    misfit(value);
  }
  const bool negative = std::signbit(value.real()) && !std::isnan(value.real());
  std::string start = negative ? "-" : spec.sign == '-' ? "" : std::string(1, spec.sign);
  if (spec.alternate && is_one_of(spec.type, "boxX")) start += {'0', spec.type};
  std::string digits = as_integer ? integer_digits(value.integer(), spec)
                                  : real_digits(std::abs(value.real()), spec);
  const int64_t width = spec.align == '=' ? spec.width - std::ssize(start) : 0;
  if (spec.grouping != 0) digits = grouped(digits, spec, spec.fill == "0" ? width : 0);
  start += padded(Text(digits), width - std::ssize(digits), 0, spec.fill).bytes();
  return aligned(Text(std::move(start), value.source()), spec, '>');
}

}  // namespace

int64_t take_count(std::string_view& text) {
  int64_t count = 0;
  while (const char digit = take_one_of(text, "0123456789")) {
    count = count * 10 + digit - '0';
    check_size(count);
  }
  return count;
}

char take_one_of(std::string_view& text, std::string_view choices) {
  if (text.empty() || !is_one_of(text.front(), choices)) return 0;
  const char letter = text.front();
  text.remove_prefix(1);
  return letter;
}

Text padded(const Text& text, int64_t left, int64_t right, std::string_view fill) {
  const auto filling = [&](int64_t count) {
    return operate(Operator::multiply, Value::string(fill), count).text();
  };
  Text out = filling(left);
  out.append(text);
  out.append(filling(right));
  return out;
}

FormatSpec parse_format_spec(std::string_view text, bool for_number) {
  const std::string_view whole = text;
  FormatSpec spec;
  size_t second = 0;
  if (!text.empty()) next_code(text, second);
  const bool has_fill = second < text.size() && is_one_of(text[second], "<>^=");
  if (has_fill) {
    spec.fill = text.substr(0, second);
    text.remove_prefix(second);
  }
  spec.align = take_one_of(text, "<>^=");
  if (const char sign = take_one_of(text, "+- ")) spec.sign = sign;
  spec.alternate = take_one_of(text, "#") != 0;
  if (!has_fill && take_one_of(text, "0") != 0) {
    spec.fill = "0";
    if (spec.align == 0 && for_number) spec.align = '=';
  }
  spec.width = take_count(text);
  spec.grouping = take_one_of(text, ",_");
  if (take_one_of(text, ".") != 0) spec.precision = take_count(text);
  spec.type = take_one_of(text, "bcdeEfFgGnosxX%");
  if (!text.empty()) unsupported(fmt::format("the format \"{:.40}\"", whole));
  return spec;
}

Text format_value(const Value& value, const FormatSpec& spec) {
  if (value.is_whole() && spec.type == 'c') {
    std::string letter;
    append_code(letter, static_cast<int32_t>(std::clamp<int64_t>(value.integer(), -1, 0x110000)));
    return aligned(Text(std::move(letter), value.source()), spec, '>');
  }
  if (value.is_number()) return format_number(value, spec);
  if (!value.is_string() || (spec.type != 0 && spec.type != 's') || spec.sign != '-' ||
      spec.alternate || spec.grouping != 0 || spec.align == '=') {
    misfit(value);
  }
  const Value none = Value::none();
  return aligned((spec.precision < 0 ? value : get_slice(value, none, spec.precision, none)).text(),
                 spec, '<');
}

}  // namespace weft::jinja
