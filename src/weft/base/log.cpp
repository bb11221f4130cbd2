#include "weft/base/log.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <fcntl.h>
#include <map>
#include <mutex>
#include <sys/ioctl.h>
#include <thread>
#include <unistd.h>

#include "weft/base/format.h"
#include "weft/base/redaction.h"
#include "weft/base/standard_streams.h"

namespace weft::log {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

std::FILE* reserved_output = nullptr;

constexpr auto redraw_interval = 100ms;
constexpr auto longest_silence = 5s;
constexpr size_t most_kept_warnings = 100;
constexpr std::string_view erase_line = "\r\x1b[K";

std::string with_label(std::string_view label, std::string_view colour, std::string_view message) {
  const bool coloured = is_terminal() && std::getenv("NO_COLOR") == nullptr;
  std::string text =
      coloured ? fmt::format("\x1b[{}m{}\x1b[0m ", colour, label) : fmt::format("{} ", label);
  for (const char character : message) {
    text += character;
    if (character == '\n') text.append(label.size() + 1, ' ');
  }
  return text;
}

/// Messages quote file names, columns and URLs, which may hold anything.
std::string safe_to_show(std::string text) { return printable(without_secrets(std::move(text))); }

class Console {
 public:
  void write(Level level, std::string_view message) {
    const std::scoped_lock lock(mutex_);
    if (silent_ && level != Level::error) return;
    erase_status();
    if (level == Level::info) print_line(std::string(message));
    if (level == Level::warning) print_line(with_label("warning:", "1;33", message));
    if (level == Level::error) print_line(with_label("error:", "1;31", message));
    if (level == Level::warning && warnings_.size() < most_kept_warnings)
      warnings_.emplace_back(message);
  }

  void above_activity(const std::function<void()>& write) {
    // A slow reader of the results must not hold up the messages, unless both go to a terminal.
    std::unique_lock lock(mutex_, std::defer_lock);
    if (isatty(fileno(results())) != 0) {
      lock.lock();
      erase_status();
      flush_standard_error();
    }
    write();
  }

  std::vector<std::string> first_warnings() {
    const std::scoped_lock lock(mutex_);
    return warnings_;
  }

  void silence() {
    const std::scoped_lock lock(mutex_);
    silent_ = true;
  }

  std::string current_activity() {
    const std::scoped_lock lock(mutex_);
    return activities_.empty() ? "" : activities_.rbegin()->second.text;
  }

  int begin(std::string text) {
    const std::scoped_lock lock(mutex_);
    if (!ticker_.joinable() && !silent_) {
      ticker_ = std::jthread([this](const std::stop_token& stop) { tick_until(stop); });
    }
    activities_[++last_id_] = {std::move(text), Clock::now()};
    return last_id_;
  }

  void update(int id, std::string text) {
    const std::scoped_lock lock(mutex_);
    activities_[id] = {std::move(text), Clock::now()};
  }

  void end(int id) {
    const std::scoped_lock lock(mutex_);
    activities_.erase(id);
    if (activities_.empty()) erase_status();
  }

 private:
  struct Status {
    std::string text;
    Clock::time_point since;
  };

  void print(std::string_view text) {
    write_to_standard_error(text);
    last_output_ = Clock::now();
  }

  void print_line(const std::string& line) { print(line + '\n'); }

  void erase_status() {
    if (!drawn_.empty()) print(erase_line);
    drawn_.clear();
  }

  void show(const Status& status) {
    const std::chrono::duration<double> age = Clock::now() - status.since;
    std::string text = safe_to_show(status.text);
    if (age > 2s) text += fmt::format(" ({})", format_duration(age.count()));
    if (!is_terminal()) {
      if (Clock::now() - last_output_ >= longest_silence) print_line(text);
    } else if (text != drawn_) {
      // A line that wraps cannot be erased.
      print(fmt::format("{}{:.{}}", erase_line, text, terminal_width() - 1));
      drawn_ = text;
    }
  }

  void tick_until(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    std::condition_variable_any timer;
    while (!timer.wait_for(lock, stop, redraw_interval, [&] { return stop.stop_requested(); })) {
      if (!activities_.empty() && !silent_) show(activities_.rbegin()->second);
    }
  }

  std::mutex mutex_;
  bool silent_ = false;
  int last_id_ = 0;
  std::map<int, Status> activities_;
  std::vector<std::string> warnings_;
  std::string drawn_;
  Clock::time_point last_output_ = Clock::now();
  std::jthread ticker_;
};

Console& console() {
  static Console instance;
  return instance;
}

}  // namespace

void write(Level level, std::string_view message) {
  console().write(level, safe_to_show(std::string(message)));
  if (level == Level::error) flush_standard_error();  // the process may end through quick_exit
}

std::vector<std::string> first_warnings() { return console().first_warnings(); }

void above_activity(const std::function<void()>& write) { console().above_activity(write); }

void silence() { console().silence(); }

void reserve_standard_output() {
  if (reserved_output != nullptr) return;
  reserved_output = fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), "w");
  if (reserved_output != nullptr) dup2(STDERR_FILENO, STDOUT_FILENO);
}

std::FILE* results() { return reserved_output != nullptr ? reserved_output : stdout; }

std::string current_activity() { return console().current_activity(); }

bool is_terminal() {
  const char* kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) == 1 && (kind == nullptr || std::string_view(kind) != "dumb");
}

int terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1 ? size.ws_col : 100;
}

Activity::Activity(std::string text) : id_(console().begin(std::move(text))) {}

Activity::~Activity() { console().end(id_); }

void Activity::update(std::string text) { console().update(id_, std::move(text)); }

std::string bar(double fraction, int width) {
  const auto filled = std::lround(std::clamp(fraction, 0.0, 1.0) * width);
  std::string text;
  for (int column = 0; column < width; ++column) text += column < filled ? "█" : "░";
  return text;
}

}  // namespace weft::log
