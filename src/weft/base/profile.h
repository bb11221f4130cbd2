#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "weft/base/stopwatch.h"

namespace weft {

/// Measures where one thread's time goes, by named section.
class Profile {
 public:
  /// `settle` synchronizes with an asynchronous device. It is called at both ends of each section.
  explicit Profile(std::function<void()> settle = [] {}) : settle_(std::move(settle)) {}

  /// `waiting` is the wait for a collective whose start was already counted as a call.
  enum class Kind { kernel, collective, waiting };

  /// Times its own lifetime. A nested section counts as part of the outer one.
  class Section {
   public:
    /// `name` must outlive the profile.
    explicit Section(std::string_view name, Kind kind = Kind::kernel);
    ~Section() noexcept(false);  // A device reports failures when it is synchronized.
    Section(const Section&) = delete;
    Section& operator=(const Section&) = delete;

   private:
    Profile* profile_;
    std::string_view name_;
    Kind kind_;
    Stopwatch stopwatch_;
  };

  /// Records one training step on the calling thread. Does nothing if the profile is null.
  class Recording {
   public:
    explicit Recording(Profile* profile);
    ~Recording();
    Recording(const Recording&) = delete;
    Recording& operator=(const Recording&) = delete;

   private:
    Profile* profile_;
    Stopwatch stopwatch_;
  };

  /// Mean times per step, longest first. The first step counts only if it is the only one, since it
  /// also pays for touching memory for the first time.
  std::string table() const;

 private:
  struct Total {
    int64_t calls = 0;
    double seconds = 0;
  };

  std::function<void()> settle_;
  std::map<std::pair<Kind, std::string_view>, Total> totals_;
  int64_t total_steps_ = 0;
  double seconds_ = 0;
};

}  // namespace weft
