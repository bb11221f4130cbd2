#include "weft/train/alarms.h"

#include <set>

#include <fmt/ranges.h>

#include "weft/base/log.h"

namespace weft {
namespace {

constexpr size_t fewest_losses = 5;
constexpr size_t most_losses = 50;
constexpr double least_rise = 0.5;
/// Six standard deviations of a normal distribution, in median absolute deviations.
constexpr double least_deviations = 9;
constexpr size_t most_lines_shown = 16;

double median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

std::vector<double> recent(std::span<const double> losses) {
  return {losses.end() - std::min(losses.size(), most_losses), losses.end()};
}

using LinesByFile = std::map<std::string, std::set<int64_t>>;

std::string describe_rows(const LinesByFile& files, const Mapping& units) {
  Names parts;
  size_t room = most_lines_shown;
  for (const auto& [file, all] : files) {
    std::vector<int64_t> lines(all.begin(), all.end());
    lines.resize(std::min(lines.size(), room));
    room -= lines.size();
    if (!lines.empty()) {
      parts.push_back(fmt::format("{}, {}{} {}", file, units.at(file), all.size() > 1 ? "s" : "",
                                  fmt::join(lines, ", ")));
    }
    if (lines.size() == all.size()) continue;
    parts.emplace_back("and more, which metrics.jsonl lists");
    break;
  }
  return fmt::format("{}", fmt::join(parts, "; "));
}

}  // namespace

// Medians, so that one spike does not hide the next.
bool is_spike(double loss, std::span<const double> earlier) {
  if (earlier.size() < fewest_losses) return false;
  std::vector<double> values = recent(earlier);
  const double usual = median(values);
  for (double& value : values) value = std::abs(value - usual);
  return loss - usual > std::max(least_rise, least_deviations * median(values));
}

Json warn_of_bad_step(const StepResult& step_result, std::span<const double> earlier_losses,
                      const Job& job) {
  const StepMetrics& metrics = step_result.metrics;
  const bool skipped = metrics.was_skipped();
  // A policy gradient's loss says nothing about the data.
  if (!skipped && (job.settings.objective == "grpo" || !is_spike(metrics.loss, earlier_losses)))
    return Json::object();
  LinesByFile files;
  Mapping units;
  for (const int64_t index : job.train.in_rows(step_result.rows)) {
    const Origin origin = job.train.origin(index);
    files[origin.file].insert(origin.number);
    units[origin.file] = origin.unit;
  }
  if (skipped) {
    log::warn("step {} is skipped: its loss is {:.4g}, and its gradient norm {:.4g}.\nIts rows: {}",
              metrics.step, metrics.loss, metrics.grad_norm, describe_rows(files, units));
  } else {
    log::warn("the loss spikes to {:.4g} at step {}, from about {:.4g}.\nIts rows: {}",
              metrics.loss, metrics.step, median(recent(earlier_losses)),
              describe_rows(files, units));
  }
  return {{skipped ? "skipped" : "spike", true}, {"rows", files}};
}

}  // namespace weft
