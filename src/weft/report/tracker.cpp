#include "weft/report/tracker.h"

#include <condition_variable>
#include <sstream>
#include <thread>

#include "weft/base/log.h"

namespace weft {
namespace {

constexpr std::chrono::seconds patience_with_trackers(10);

/// The lines have no timestamps, so times are reconstructed backward from now using `step_time`.
void replay(const std::string& text, Tracker& tracker) {
  const auto for_each_line = [&](const auto& visit) {
    std::istringstream lines(text);
    for (std::string line; std::getline(lines, line);) visit(Json::parse(line));
  };
  double time = seconds_since_1970();
  for_each_line([&](const Json& line) { time -= line.value("step_time", 0.0); });
  for_each_line([&](const Json& line) { tracker.add(line, time += line.value("step_time", 0.0)); });
}

}  // namespace

struct TrackerThread::Inbox {
  void deliver_to(Tracker& tracker) {
    for (std::string known = status_at_start; known == status_at_start;) {
      std::unique_lock lock(mutex);
      changed.wait(lock, [&] { return !lines.empty() || status != known; });
      const auto some = std::exchange(lines, {});
      known = status;
      lock.unlock();
      for (const auto& [line, time] : some) tracker.add(line, time);
      tracker.flush(known);
    }
  }

  static constexpr const char* status_at_start = "running";

  std::mutex mutex;
  std::condition_variable changed;
  std::vector<std::pair<Json, double>> lines;
  std::string status = status_at_start;
  bool is_closed = false;
};

TrackerThread::TrackerThread(std::string name, std::string earlier_lines, Maker make)
    : name_(std::move(name)), inbox_(std::make_shared<Inbox>()) {
  std::packaged_task<void()> task(
      [title = name_, inbox = inbox_, text = std::move(earlier_lines), maker = std::move(make)] {
        try {
          const std::unique_ptr<Tracker> tracker = maker();
          replay(text, *tracker);
          inbox->deliver_to(*tracker);
        } catch (const std::exception& error) {
          log::warn("the run continues without {}: {}", title, error.what());
          const std::scoped_lock lock(inbox->mutex);
          inbox->is_closed = true;
        }
      });
  done_ = task.get_future();
  // The thread may hang in a dead file system, so it is detached and owns everything that it uses.
  std::thread(std::move(task)).detach();
}

void TrackerThread::add(const Json& line) const {
  const std::scoped_lock lock(inbox_->mutex);
  if (!inbox_->is_closed) inbox_->lines.emplace_back(line, seconds_since_1970());
  inbox_->changed.notify_one();
}

void TrackerThread::end(const std::string& status) const {
  {
    const std::scoped_lock lock(inbox_->mutex);
    inbox_->status = status;
    inbox_->changed.notify_one();
  }
  if (done_.wait_for(patience_with_trackers) == std::future_status::timeout) {
    log::warn("writing {} has stalled, so weft gave up on it. metrics.jsonl has every step.",
              name_);
  }
}

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::string dashboard_name(const std::string& metric) {
  constexpr std::string_view of_evaluation = "eval_";
  return metric.starts_with(of_evaluation) ? "eval/" + metric.substr(of_evaluation.size())
                                           : "train/" + metric;
}

}  // namespace weft
