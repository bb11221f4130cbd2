#include "weft/base/profile.h"

#include <algorithm>
#include <exception>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "weft/base/format.h"

namespace weft {
namespace {

thread_local Profile* open_profile = nullptr;

}  // namespace

Profile::Section::Section(std::string_view name, Kind kind)
    : profile_(std::exchange(open_profile, nullptr)), name_(name), kind_(kind) {
  if (profile_ == nullptr) return;
  profile_->settle_();
  stopwatch_.lap();
}

Profile::Section::~Section() noexcept(false) {
  if (profile_ == nullptr) return;
  if (std::uncaught_exceptions() == 0) profile_->settle_();
  Total& total = profile_->totals_[{kind_ == Kind::waiting ? Kind::collective : kind_, name_}];
  if (kind_ != Kind::waiting) ++total.calls;
  total.seconds += stopwatch_.seconds();
  open_profile = profile_;
}

Profile::Recording::Recording(Profile* profile) : profile_(profile) {
  if (profile != nullptr && profile->total_steps_ == 1) {
    profile->totals_.clear();
    profile->seconds_ = 0;
  }
  open_profile = profile;
}

Profile::Recording::~Recording() {
  open_profile = nullptr;
  if (profile_ == nullptr) return;
  ++profile_->total_steps_;
  profile_->seconds_ += stopwatch_.seconds();
}

std::string Profile::table() const {
  if (total_steps_ == 0) return {};
  const int64_t steps = std::max<int64_t>(total_steps_ - 1, 1);
  std::string text =
      fmt::format("Mean time per step over {}, on rank 0:\n", counted(steps, "step"));
  const auto add_line = [&](std::string_view name, const std::string& calls, double seconds) {
    text += fmt::format("{:36}{:>8}{:>11.1f}{:>7.1f}%\n", name, calls, 1e3 * seconds / steps,
                        100 * seconds / seconds_);
  };
  double rest = seconds_;
  for (const Kind kind : {Kind::kernel, Kind::collective}) {
    std::vector<std::pair<std::string_view, Total>> lines;
    for (const auto& [key, total] : totals_) {
      if (key.first == kind) lines.emplace_back(key.second, total);
    }
    if (lines.empty()) continue;
    std::ranges::sort(lines, std::greater{}, [](const auto& line) { return line.second.seconds; });
    text += fmt::format("\n{:36}{:>8}{:>11}{:>8}\n",
                        kind == Kind::kernel ? "kernel" : "collective, including waits", "calls",
                        "ms", "share");
    for (const auto& [name, total] : lines) {
      add_line(name, format_count((total.calls + steps / 2) / steps), total.seconds);
      rest -= total.seconds;
    }
  }
  text += '\n';
  add_line("the rest", "", rest);
  add_line("step", "", seconds_);
  return text;
}

}  // namespace weft
