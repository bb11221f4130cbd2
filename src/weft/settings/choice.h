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

/// A setting that is one of the `names`, or a list of them.
template <ChoiceNames names>
struct Choices {
  Choices(Choice<names> one) : items{one} {}  // NOLINT(*-explicit-*)

  static std::vector<std::string> choices() { return Choice<names>::choices(); }

  bool operator==(Choice<names> one) const { return items == std::vector{one}; }
  bool contains(Choice<names> one) const { return std::ranges::count(items, one) > 0; }

  std::vector<Choice<names>> items;
};

template <ChoiceNames names>
std::string format_as(const Choices<names>& choices) {
  std::string text;
  for (const Choice<names>& item : choices.items)
    text.append(text.empty() ? "" : ",").append(item.name());
  return text;
}

template <ChoiceNames names>
std::string_view format_as(const Choice<names>& choice) {
  return choice.name();
}

}  // namespace weft
