#include "weft/train/time_limit.h"

#include <algorithm>

#include "weft/base/random.h"

namespace weft {
namespace {

constexpr size_t steps_remembered = 20;

// A short write overestimates disk speed, and does not measure the network.
constexpr size_t trial_bytes = 16 << 20;
constexpr double most_bytes_per_second = 300e6;
constexpr double most_bytes_per_second_between_hosts = 80e6;

double trial_bytes_per_second(const Path& folder) {
  std::string noise(trial_bytes, '\0');  // a file system may compress
  const RandomKey key(0);
  for (size_t index = 0; index < noise.size(); ++index) {
    noise[index] = static_cast<char>(key.bits(index));
  }
  const StagedFolder scratch(folder / "model");
  const Stopwatch stopwatch;
  write_file(scratch.path() / "trial", noise);
  return trial_bytes / stopwatch.seconds();
}

}  // namespace

TimeLimit::TimeLimit(double seconds, const Stopwatch& since_launch, const Path& folder,
                     bool crosses_hosts)
    : seconds_(seconds),
      since_launch_(since_launch),
      bytes_per_second_(
          std::min(trial_bytes_per_second(folder) / 2,
                   crosses_hosts ? most_bytes_per_second_between_hosts : most_bytes_per_second)) {}

void TimeLimit::note_step(double seconds) {
  recent_steps_.push_back(seconds);
  if (recent_steps_.size() > steps_remembered) recent_steps_.pop_front();
}

void TimeLimit::note_save(int64_t bytes, double seconds) {
  bytes_per_second_ = bytes / seconds / slack;
}

double TimeLimit::step_seconds() const { return slack * std::ranges::max(recent_steps_); }

double TimeLimit::seconds_for_work(int64_t saved, int64_t uploaded) const {
  // Allows for process start-up and exit, and for disk stalls.
  const double margin = 1.5 + std::min(seconds_ / 100, 60.0);
  return seconds_ - margin - since_launch_.seconds() - saved / bytes_per_second_ -
         uploaded / upload_bytes_per_second_;
}

}  // namespace weft
