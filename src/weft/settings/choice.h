#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <ranges>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

/// A string literal as a template argument.
template <size_t size>
struct ChoiceNames {
  // NOLINTNEXTLINE(*-avoid-c-arrays,*-explicit-*)
  consteval ChoiceNames(const char (&literal)[size]) { std::ranges::copy(literal, text.begin()); }

  constexpr auto all() const { return std::views::split(std::string_view(text.data()), ' '); }

  std::array<char, size> text{};
};

/// A setting that is one of the space-separated `names`. Assigning or comparing it with any other
/// string literal does not compile.
template <ChoiceNames names>
class Choice {
 public:
  // NOLINTNEXTLINE(*-explicit-*)
  consteval Choice(const char* name) : name_(name) {
    if (!parse(name_)) throw std::invalid_argument("not one of this setting's choices");
  }

  static constexpr std::optional<Choice> parse(std::string_view text) {
    for (const auto each : names.all()) {
      const std::string_view name(each.begin(), each.end());
      if (name == text) return Choice(name, Known());
    }
    return std::nullopt;
  }

  static std::vector<std::string> choices() {
    std::vector<std::string> all;
    for (const auto each : names.all()) all.emplace_back(each.begin(), each.end());
    return all;
  }

  constexpr std::string_view name() const { return name_; }
  constexpr bool operator==(const Choice&) const = default;

 private:
  struct Known {};
  constexpr Choice(std::string_view name, Known /*tag*/) : name_(name) {}

  std::string_view name_;
};

template <ChoiceNames names>
std::string_view format_as(const Choice<names>& choice) {
  return choice.name();
}

}  // namespace weft
