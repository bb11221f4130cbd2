#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace weft {

struct Curve {
  struct Point {
    double step;
    double value;
  };

  std::vector<Point> points;  ///< in ascending step order, and all finite
  bool is_evaluation = false;
  std::string css_class;
  std::optional<Point> best;  ///< marked with a ring
};

/// Whether all values are positive, and they fall or rise by orders of magnitude.
bool suits_log_scale(std::span<const Curve> curves);

/// An <svg> of the curves against the step. At least one curve must have a point. If there are more
/// points than pixels, it shows their mean inside a band from the minimum to the maximum.
std::string draw_chart(std::span<const Curve> curves, bool has_log_scale = false);

/// Such as 0.0123, 12.3k or 2e-05.
std::string short_number(double number);

}  // namespace weft
