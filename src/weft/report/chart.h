#pragma once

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
};

/// An <svg> of the curves against the step. At least one curve must have a point. If there are more
/// points than pixels, it shows their mean inside a band from the minimum to the maximum.
std::string draw_chart(std::span<const Curve> curves);

/// Such as 0.0123, 12.3k or 2e-05.
std::string short_number(double number);

}  // namespace weft
