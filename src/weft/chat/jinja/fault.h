#pragma once

#include <cstdint>
#include <stdexcept>
#include <string_view>
#include <utility>

#include <fmt/format.h>

namespace weft::jinja {

/// An error in a template. The caller that knows the template's name and line turns it into an
/// InputError.
class Fault : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A template has exceeded its limit on work or memory.
class Runaway : public Fault {
 public:
  using Fault::Fault;
};

template <typename... Args>
[[noreturn]] void fault(fmt::format_string<Args...> format, Args&&... args) {
  throw Fault(fmt::format(format, std::forward<Args>(args)...));
}

/// Throws for a feature that Jinja may support, but this renderer does not.
[[noreturn]] void unsupported(std::string_view what);
[[noreturn]] void too_large_number();

/// Limits this thread's work for the lifetime of the object. Work is counted in bytes read or
/// written, so one number bounds both time and memory. `spend` charges the budget.
class Budget {
 public:
  Budget();
  ~Budget();
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
};

/// The cost of evaluating one node or storing one item.
constexpr int64_t step_cost = 32;

void spend(int64_t work);

/// Call this before creating a string or a list of `count` elements of `size` bytes each.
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
