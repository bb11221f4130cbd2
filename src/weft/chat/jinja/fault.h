#pragma once

#include <cstdint>
#include <stdexcept>
#include <string_view>
#include <utility>

#include <fmt/format.h>

namespace weft::jinja {

/// A template went wrong. Whoever knows its name and the line turns this into an InputError.
class Fault : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A template has used up its work or its memory.
class Runaway : public Fault {
 public:
  using Fault::Fault;
};

template <typename... Args>
[[noreturn]] void fault(fmt::format_string<Args...> format, Args&&... args) {
  throw Fault(fmt::format(format, std::forward<Args>(args)...));
}

/// For what Jinja may well do, and this renderer does not.
[[noreturn]] void unsupported(std::string_view what);
[[noreturn]] void too_large_number();

/// Limits the work that this thread does while it lives. Work is counted in bytes read or
/// written, so that one number bounds both time and memory.
class Budget {
 public:
  Budget();
  ~Budget();
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
};

/// What evaluating a node, or storing an item, costs.
constexpr int64_t step_cost = 32;

void spend(int64_t work);

/// Call before making a string or a list of `count` things of `size` bytes each.
void check_size(int64_t count, int64_t size = 1);

/// Counts one level of recursion for as long as it lives.
class Nesting {
 public:
  Nesting(int& depth, int limit, std::string_view what);
  ~Nesting() { --depth_; }
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;

 private:
  int& depth_;
};

}  // namespace weft::jinja
