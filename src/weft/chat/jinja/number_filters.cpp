#include <cmath>

#include "weft/chat/jinja/fault.h"
#include "weft/chat/jinja/numbers.h"
#include "weft/chat/jinja/operators.h"
#include "weft/chat/jinja/tables.h"

namespace weft::jinja {
namespace {

std::optional<double> as_real(const Value& value) {
  if (value.is_string()) return read_real(value.bytes());
  if (value.is_number() || !value.is_defined()) return value.real();
  return {};
}

Value to_float(const Value& subject, const Arguments& arguments) {
  const std::optional<double> number = as_real(subject);
  return number ? *number : arguments.bind({"default"})[0].or_else(0.0);
}

int64_t truncated(double number) {
  if (std::abs(number) >= 0x1p63) too_large_number();
  return static_cast<int64_t>(number);
}

Value to_int(const Value& subject, const Arguments& arguments) {
  const Items given = arguments.bind({"default", "base"});
  if (subject.is_whole()) return subject.integer();
  if (subject.is_string()) {
    if (const auto whole = read_integer(subject.bytes(), given[1].or_else(10).integer())) {
      return *whole;
    }
  }
  const std::optional<double> number = as_real(subject);
  if (!number || std::isnan(*number) || (subject.is_string() && std::isinf(*number))) {
    return given[0].or_else(0);
  }
  return truncated(*number);
}

/// Rounds to a multiple of `unit`, with ties to even.
Value nearest_multiple(const Value& number, const Value& unit) {
  const double rest = operate(Operator::remainder, number, unit).real();
  const Value below = operate(Operator::floor_divide, number, unit);
  const bool is_odd = operate(Operator::remainder, below, 2).truthy();
  const bool rises = 2 * rest > unit.real() || (2 * rest == unit.real() && is_odd);
  const Value result = operate(Operator::multiply, operate(Operator::add, below, rises), unit);
  return result.is_whole() ? result : std::copysign(result.real(), number.real());
}

Value round(const Value& subject, const Arguments& arguments) {
  const Items given = arguments.bind({"precision", "method"});
  const int64_t digits = given[0].or_else(0).integer();
  if (digits < -15 || digits > 22) unsupported("rounding to that many digits");
  const std::string method = given[1].is_defined() ? given[1].bytes() : "common";
  const double number = subject.real();
  if (method == "common") {
    if (!std::isfinite(number)) return number;
    if (digits < 0) return nearest_multiple(subject, operate(Operator::power, 10, -digits));
    if (subject.is_whole()) return subject.integer();
    return read_real(fmt::format("{:.{}f}", number, digits)).value();
  }
  if (method != "ceil" && method != "floor") fault("round's method is common, ceil or floor.");
  const double scale = std::pow(10.0, digits);
  // Adding zero turns -0.0 into 0.0, as Python's detour through an integer does.
  return ((method == "ceil" ? std::ceil(number * scale) : std::floor(number * scale)) + 0.0) /
         scale;
}

Value absolute(const Value& subject) {
  if (!subject.is_whole()) return std::abs(subject.real());
  return operate(Operator::multiply, subject, subject.integer() < 0 ? -1 : 1);
}

Value file_size(const Value& subject, const Arguments& arguments) {
  const bool binary = arguments.bind({"binary"})[0].truthy();
  const std::optional<double> bytes = as_real(subject);
  if (!bytes) subject.expected("a number of bytes");
  const double base = binary ? 1024 : 1000;
  if (*bytes == 1) return Text("1 Byte");
  if (*bytes < base) return Text(fmt::format("{} Bytes", truncated(*bytes)));
  std::string_view prefixes = binary ? "KMGTPEZY" : "kMGTPEZY";
  double unit = base * base;
  for (; *bytes >= unit && prefixes.size() > 1; prefixes.remove_prefix(1)) unit *= base;
  return Text(fmt::format("{:.1f} {}{}B", base * *bytes / unit, prefixes[0], binary ? "i" : ""));
}

}  // namespace

Table number_filters() {
  return {
      {"abs", plain<absolute>}, {"filesizeformat", file_size}, {"float", to_float}, {"int", to_int},
      {"round", round},
  };
}

}  // namespace weft::jinja
