#include "weft/chat/jinja/fault.h"

#include <limits>

namespace weft::jinja {
namespace {

#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
// Fuzzers write many runaway templates. With a low limit, a timeout means work that is not charged.
constexpr int64_t most_work = 2'000'000;
#else
constexpr int64_t most_work = 512'000'000;
#endif
constexpr int64_t largest_value = 64'000'000;
constexpr int64_t unlimited = std::numeric_limits<int64_t>::max();

thread_local int64_t work_left = unlimited;

}  // namespace

void unsupported(std::string_view what) {
  fault("weft does not support {}. Rewrite the template without it.", what);
}

void too_large_number() { unsupported("numbers that do not fit 64 bits"); }

Budget::Budget() { work_left = most_work; }

Budget::~Budget() { work_left = unlimited; }

void spend(int64_t work) {
  work_left -= work;
  if (work_left < 0) throw Runaway("the template takes too many steps. Look for a runaway loop.");
}

void check_size(int64_t count, int64_t size) {
  if (size > 0 && count > largest_value / size) {
    throw Runaway(
        fmt::format("a value grows past {} MB. Look for a runaway loop, or shorten the chat.",
                    largest_value / 1'000'000));
  }
}

Nesting::Nesting(int& depth, int limit, std::string_view what) : depth_(depth) {
  if (depth >= limit) fault("{} more than {} levels deep. Simplify the template.", what, limit);
  ++depth;
}

}  // namespace weft::jinja
