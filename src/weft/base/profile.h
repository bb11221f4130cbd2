#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "weft/base/stopwatch.h"

namespace weft {

/// Where one thread's time goes, by the sections that it passes through while it records.
class Profile {
 public:
  /// `settle` waits for a device that works behind the host. Each section's two ends call it.
  explicit Profile(std::function<void()> settle = [] {}) : settle_(std::move(settle)) {}

  /// `waiting` is the end of a collective that has been counted as it began.
  enum class Kind { kernel, collective, waiting };

  /// Counts the time of its life. One inside another counts as part of that.
  class Section {
   public:
    /// `name` must outlive the profile.
    explicit Section(std::string_view name, Kind kind = Kind::kernel);
    ~Section() noexcept(false);  // A device tells of its failure when it is waited for.
    Section(const Section&) = delete;
    Section& operator=(const Section&) = delete;

   private:
    Profile* profile_;
    std::string_view name_;
    Kind kind_;
    Stopwatch stopwatch_;
  };

  /// The calling thread records one update while this lives, unless the profile is null.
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

  /// The means of an update, the longest first. The first update counts only if it is the only one,
  /// since it also touches its memory for the first time.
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
