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

  std::vector<Point> points;  ///< by rising steps, and all finite
  bool is_evaluation = false;
};

/// An <svg> of the curves over the steps, of which one must have a point. Where points outnumber
/// pixels, it shows their mean inside a band from the least to the most.
std::string draw_chart(std::span<const Curve> curves);

/// Such as 0.0123, 12.3k or 2e-05.
std::string short_number(double number);

}  // namespace weft
