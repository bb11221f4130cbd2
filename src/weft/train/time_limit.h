#pragma once

#include <deque>

#include "weft/base/files.h"
#include "weft/base/stopwatch.h"

namespace weft {

/// `training_time`: judges whether there is time for more work, and for saving after it.
class TimeLimit {
 public:
  /// The safety factor on the measured time of a step, an evaluation or a save.
  static constexpr double slack = 1.5;

  /// Times a small write into the folder, as an estimate until a real save has been timed.
  TimeLimit(double seconds, const Stopwatch& since_launch, const Path& folder, bool crosses_hosts);

  void note_step(double seconds);
  void note_save(int64_t bytes, double seconds);
  void note_upload(double bytes_per_second) { upload_bytes_per_second_ = bytes_per_second / slack; }

  /// A conservative estimate of the next step's time.
  double step_seconds() const;

  /// The seconds left for work, if `saved` bytes must then be written and `uploaded` bytes
  /// uploaded.
  double seconds_for_work(int64_t saved, int64_t uploaded) const;

 private:
  double seconds_;
  Stopwatch since_launch_;
  double bytes_per_second_;
  double upload_bytes_per_second_ = 20e6;  // until one has been timed
  std::deque<double> recent_steps_;
};

}  // namespace weft
