#pragma once

#include <cstdio>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <fmt/format.h>

/// Messages for the user, on standard error. Any thread may write them.
namespace weft::log {

enum class Level { info, warning, error };

/// Writes a message. Further lines of a warning or an error are indented under its first.
void write(Level level, std::string_view message);

template <typename... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::info, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::warning, fmt::format(format, std::forward<Args>(args)...));
}

/// Up to a hundred.
std::vector<std::string> first_warnings();

/// Drops everything but errors; every rank except the first calls this.
void silence();

/// From now on, what libraries write to standard output goes to standard error.
void reserve_standard_output();
/// Where results go: standard output, as the program was given it.
std::FILE* results();

/// The text of the newest Activity; empty if there is none.
std::string current_activity();

/// Whether standard error is a terminal that can redraw a line.
bool is_terminal();

/// The terminal's columns, or 100 where there is none.
int terminal_width();

/// Says what the program is busy with, for as long as it lives. A terminal shows the newest
/// activity on its last line. Elsewhere it is written as a line after a few silent seconds.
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
