#include "weft/report/run_curves.h"

#include <cmath>

#include "weft/base/format.h"
#include "weft/report/metrics.h"

namespace weft {
namespace {

/// Each also stands for its evaluation metric.
constexpr std::array charted_metrics{"loss",
                                     "reward",
                                     "completions/mean_length",
                                     "entropy",
                                     "kl",
                                     "frac_reward_zero_std",
                                     "accuracy",
                                     "rewards/margins",
                                     "rewards/accuracies",
                                     "learning_rate",
                                     "grad_norm",
                                     "tokens_per_second",
                                     "peak_memory_bytes"};

/// Empty if no curve has a point.
std::string draw_figure(const std::string& name, std::vector<Curve> curves, bool names_curves) {
  std::erase_if(curves, [](const Curve& curve) { return curve.points.empty(); });
  if (curves.empty()) return "";
  const bool has_log_scale = is_among(name, "loss eval_loss grad_norm") && suits_log_scale(curves);
  std::string caption = has_log_scale ? "<span>log scale</span>" : "";
  for (const Curve& curve : curves) {
    caption +=
        fmt::format(R"(<span><b class="{}">{}</b> {}</span>)", curve.css_class,
                    names_curves ? curve.css_class : "●", short_number(curve.points.back().value));
  }
  return fmt::format("<figure><figcaption><b>{}</b>{}</figcaption>{}</figure>\n", name, caption,
                     draw_chart(curves, has_log_scale));
}

}  // namespace

void RunCurves::add(const Json& line) {
  const int64_t step = line.at("step");
  for (const std::string metric : charted_metrics) {
    for (const std::string& name : {metric, "eval_" + metric}) {
      const Json value = line.value(name, Json());
      if (value.is_number() && std::isfinite(value.get<double>()))
        points_[name].push_back({static_cast<double>(step), value.get<double>()});
    }
  }
  if (is_evaluation(line) && step > last_restart_) best_.offer(line);
}

Curve RunCurves::curve(const std::string& name) const {
  Curve curve{.is_evaluation = name.starts_with("eval_")};
  curve.css_class = curve.is_evaluation ? "eval" : "train";
  if (points_.contains(name)) curve.points = points_.at(name);
  // Perplexity has no chart, and is best where the loss is.
  const bool decides = name == (best_.field() == "eval_perplexity" ? "eval_loss" : best_.field());
  const auto best = std::ranges::find(curve.points, best_.step(), &Curve::Point::step);
  if (decides && best_.step() > 0 && best != curve.points.end()) curve.best = *best;
  return curve;
}

std::string draw_charts(std::span<const RunCurves> runs) {
  constexpr size_t colors = 10;
  std::string html = "<main>\n";
  for (const std::string metric : charted_metrics) {
    if (runs.size() == 1) {
      html +=
          draw_figure(metric, {runs.front().curve(metric), runs.front().curve("eval_" + metric)},
                      /*names_curves=*/true);
      continue;
    }
    for (const std::string& name : {metric, "eval_" + metric}) {
      std::vector<Curve> curves;
      for (size_t index = 0; index < runs.size(); ++index)
        curves.emplace_back(runs[index].curve(name)).css_class =
            fmt::format("run{}", index % colors);
      html += draw_figure(name, std::move(curves), /*names_curves=*/false);
    }
  }
  return html + "</main>\n";
}

std::string title_of_run(const Settings& settings, const Path& folder) {
  // A name that weft made ends in a hash of the settings.
  const std::string& name = settings.run_name;
  const size_t dash = name.find_last_not_of("0123456789abcdef");
  const bool is_made_up = dash != std::string::npos && name[dash] == '-' && name.size() - dash == 9;
  if (!name.empty() && !is_made_up) return name;
  return (std::filesystem::absolute(folder).lexically_normal() / "x").parent_path().filename();
}

}  // namespace weft
