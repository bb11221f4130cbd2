#include "weft/report/chart.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

namespace weft {
namespace {

constexpr size_t most_chart_points = 300;

/// Maps a range of values, widened to round ticks, onto pixels.
class ChartAxis {
 public:
  ChartAxis(double least, double most, double least_tick, double from_pixel, double to_pixel)
      : from_pixel_(from_pixel), to_pixel_(to_pixel) {
    const double span = std::max(most - least, most == 0 ? 1 : 0.02 * std::abs(most));
    const double power = std::pow(10, std::floor(std::log10(span / 5)));
    for (const double factor : {10, 5, 2}) {
      if (factor * power >= span / 5) tick_ = std::max(least_tick, factor * power);
    }
    first_ = std::floor(least / tick_);
    ticks_ = std::max(1, static_cast<int>(std::ceil(most / tick_ - 1e-9) - first_));
  }

  /// With ticks at powers of ten.
  static ChartAxis logarithmic(double least, double most, double from_pixel, double to_pixel) {
    ChartAxis axis(std::log10(least), std::log10(most), 1, from_pixel, to_pixel);
    axis.is_logarithmic_ = true;
    return axis;
  }

  double pixel(double value) const {
    const double place = is_logarithmic_ ? std::log10(value) : value;
    return std::lerp(from_pixel_, to_pixel_, (place / tick_ - first_) / ticks_);
  }

  std::vector<double> ticks() const {
    std::vector<double> values;
    for (int index = 0; index <= ticks_; ++index) {
      const double place = (first_ + index) * tick_;
      values.push_back(is_logarithmic_ ? std::pow(10, place) : place);
    }
    return values;
  }

 private:
  bool is_logarithmic_ = false;
  double from_pixel_;
  double to_pixel_;
  double tick_ = 1;
  double first_;
  int ticks_;
};

std::string draw_curve(const Curve& curve, const ChartAxis& across, const ChartAxis& up) {
  const auto at = [&](double step, double value) {
    return fmt::format("{:.1f},{:.1f} ", across.pixel(step), up.pixel(value));
  };
  const size_t count = std::min(curve.points.size(), most_chart_points);
  std::string line;
  std::string band;
  for (size_t index = 0; index < count; ++index) {
    const std::span some(curve.points.begin() + index * curve.points.size() / count,
                         curve.points.begin() + (index + 1) * curve.points.size() / count);
    const double step = (some.front().step + some.back().step) / 2;
    double mean = 0;
    for (const Curve::Point& point : some) mean += point.value / some.size();
    const auto [least, most] = std::ranges::minmax(some, {}, &Curve::Point::value);
    line += at(step, mean);
    band = at(step, least.value).append(band).append(at(step, most.value));
  }
  std::string svg = fmt::format(R"(<g class="{}">)", curve.css_class);
  if (count < curve.points.size()) svg += fmt::format(R"(<polygon points="{}"/>)", band);
  svg += fmt::format(R"(<polyline points="{}"/>)", line);
  if (count <= (curve.is_evaluation ? 40 : 1)) {
    for (const auto& [step, value] : curve.points) {
      svg += fmt::format(
          R"(<circle cx="{:.1f}" cy="{:.1f}" r="3"><title>step {}: {:.6g}</title></circle>)",
          across.pixel(step), up.pixel(value), step, value);
    }
  }
  if (const auto best = curve.best) {
    svg += fmt::format(
        R"(<circle class="best" cx="{:.1f}" cy="{:.1f}" r="7"><title>the best, step {}: {:.6g}</title></circle>)",
        across.pixel(best->step), up.pixel(best->value), best->step, best->value);
  }
  return svg + "</g>";
}

struct Extent {
  double last_step = 0;
  double least = INFINITY;
  double most = -INFINITY;
};

Extent extent_of(std::span<const Curve> curves) {
  Extent extent;
  for (const Curve& curve : curves) {
    for (const auto& [step, value] : curve.points) {
      extent = {std::max(extent.last_step, step), std::min(extent.least, value),
                std::max(extent.most, value)};
    }
  }
  return extent;
}

}  // namespace

bool suits_log_scale(std::span<const Curve> curves) {
  constexpr double least_ratio = 30;
  const Extent extent = extent_of(curves);
  return extent.least > 0 && extent.most > least_ratio * extent.least;
}

std::string draw_chart(std::span<const Curve> curves, bool has_log_scale) {
  const auto [last_step, least, most] = extent_of(curves);
  const ChartAxis across(0, last_step, 1, 56, 424);
  const ChartAxis up = has_log_scale ? ChartAxis::logarithmic(least, most, 196, 10)
                                     : ChartAxis(least, most, 0, 196, 10);
  std::string svg = R"(<svg viewBox="0 0 440 220" role="img">)";
  for (const double value : up.ticks()) {
    svg += fmt::format(
        R"(<path d="M56 {0:.1f}H424"/><text class="y" x="50" y="{0:.1f}" dy="4">{1}</text>)",
        up.pixel(value), short_number(value));
  }
  for (const double step : across.ticks()) {
    svg += fmt::format(R"(<text x="{:.1f}" y="213">{}</text>)", across.pixel(step),
                       short_number(step));
  }
  for (const Curve& curve : curves) svg += draw_curve(curve, across, up);
  return svg + "</svg>";
}

std::string short_number(double number) {
  for (const auto& [unit, sign] : {std::pair{1e9, 'G'}, {1e6, 'M'}, {1e3, 'k'}}) {
    const double scaled = number / unit;
    if (std::abs(scaled) >= 1 && std::abs(scaled) < 1e3)
      return fmt::format("{:.4g}{}", scaled, sign);
  }
  return fmt::format("{:.4g}", number);
}

}  // namespace weft
