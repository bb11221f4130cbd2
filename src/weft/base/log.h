#pragma once

#include <cstdio>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <fmt/format.h>

/// Messages for the user, on standard error. Any thread may write them.
namespace weft::log {

enum class Level { info, warning, error };

/// Writes a message. The continuation lines of a warning or an error are indented.
void write(Level level, std::string_view message);

template <typename... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::info, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::warning, fmt::format(format, std::forward<Args>(args)...));
}

/// The first 100 warnings written.
std::vector<std::string> first_warnings();

/// Suppresses everything except errors. Every rank except rank 0 calls this.
void silence();

/// Redirects what libraries write to standard output to standard error, keeping it for results.
void reserve_standard_output();
/// Where results go: the program's original standard output.
std::FILE* results();

/// Runs `write`, which prints whole lines, without the terminal's status line in its way.
void above_activity(const std::function<void()>& write);

/// The text of the newest Activity; empty if there is none.
std::string current_activity();

/// Whether standard error is a terminal that can redraw a line.
bool is_terminal();

/// The terminal's columns, or 100 where there is none.
int terminal_width();

/// A status text, shown while this object lives. A terminal shows the newest activity on its last
/// line. Otherwise it is written as a line after a few seconds without output.
class Activity {
 public:
  explicit Activity(std::string text);
  ~Activity();
  Activity(const Activity&) = delete;
  Activity& operator=(const Activity&) = delete;

  /// Cheap enough to call for every block of a download.
  void update(std::string text);

 private:
  int id_;
};

/// A bar of `width` columns, filled up to `fraction`.
std::string bar(double fraction, int width);

}  // namespace weft::log
