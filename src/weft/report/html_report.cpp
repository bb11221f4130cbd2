#include "weft/report/html_report.h"

#include <cmath>

#include <fmt/chrono.h>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/base/range.h"
#include "weft/base/redaction.h"
#include "weft/report/chart.h"
#include "weft/report/completions.h"
#include "weft/report/progress.h"
#include "weft/report/samples.h"
#include "weft/weights/file_names.h"

namespace weft {
namespace {

constexpr double seconds_between_reports = 60;

/// Also distinguishes weft's report from a user's file of the same name.
constexpr std::string_view report_opening = R"(<!doctype html>
<meta charset="utf-8">
<meta name="generator" content="weft">
)";

constexpr std::string_view report_style = R"(<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --faint: #8884; --grey: #80868e }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62em; margin: 2em auto; padding: 0 1em }
h1 { margin: 0; overflow-wrap: anywhere }
h2 { margin-top: 1.8em; font-size: 1.15em }
header p, th, figcaption span { color: var(--grey) }
main { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(24em, 100%), 1fr)); gap: 1.5em }
figure { margin: 0 }
figcaption span { margin-left: 1em }
.train { color: #2f7ed8 } .eval { color: #e0761a }
svg path { stroke: var(--faint) }
svg text { font-size: 11px; fill: var(--grey); text-anchor: middle } svg .y { text-anchor: end }
polyline { fill: none; stroke: currentColor; stroke-width: 1.5; stroke-linejoin: round }
polygon { fill: currentColor; opacity: .2 } circle { fill: currentColor }
table { border-collapse: collapse }
th { text-align: left; font-weight: normal; padding-right: 1.5em; vertical-align: top }
summary { cursor: pointer }
details table { width: 100%; table-layout: fixed; margin-bottom: 1em }
details td { vertical-align: top; padding: .4em 1em .4em 0; border-top: 1px solid var(--faint) }
details th:last-child { width: 4em }
td, li { white-space: pre-wrap; overflow-wrap: anywhere }
</style>
)";

/// Each is drawn together with its evaluation metric, if there is one.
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

std::string as_html(std::string_view text) {
  std::string html;
  for (const char sign : text) {
    const bool is_markup = std::string_view("<>&\"'").find(sign) != std::string_view::npos;
    html += is_markup ? fmt::format("&#{};", int{sign}) : std::string(1, sign);
  }
  return html;
}

std::string table_row(std::string_view label, std::string_view text) {
  return fmt::format("<tr><th>{}</th><td>{}</td></tr>\n", as_html(label), as_html(text));
}

/// A long text loses its middle, since questions and final answers come last.
std::string shortened(std::string text) {
  constexpr size_t kept = 400;
  if (text.size() <= 3 * kept) return text;
  const auto character_at = [&](size_t at) {
    while ((text[at] & 0xc0) == 0x80) --at;
    return at;
  };
  const size_t from = character_at(kept);
  return text.replace(from, character_at(text.size() - kept) - from, " […] ");
}

std::string samples_table(const Json& samples) {
  std::string html =
      "<table><tr><th>prompt</th><th>answer</th><th>reference</th><th>reward</th></tr>\n";
  for (const Json& sample : samples) {
    html += "<tr>";
    for (const char* key : {"prompt", "completion", "reference", "reward"}) {
      const Json value = sample.value(key, Json());
      const std::string text = value.is_null()           ? ""
                               : value.is_number_float() ? short_number(value)
                                                         : as_shown(value);
      html += fmt::format("<td>{}</td>", as_html(shortened(without_secrets(text))));
    }
    html += "</tr>\n";
  }
  return html + "</table>";
}

/// The newest evaluation first, and open.
std::string answers_section(const std::string& title, const std::map<int64_t, Json>& by_step) {
  constexpr int64_t most_shown = 20;
  const int64_t every = divide_up(std::ssize(by_step), most_shown);
  std::string html;
  int64_t age = std::ssize(by_step);
  for (const auto& [step, samples] : by_step) {
    if (--age % every != 0 && step != by_step.begin()->first) continue;
    html.insert(0,
                fmt::format("<details{}><summary>step {}</summary>{}</details>\n",
                            age == 0 ? " open" : "", format_count(step), samples_table(samples)));
  }
  return html.empty() ? html : fmt::format("<h2>{}</h2>\n{}", title, html);
}

bool is_our_report(const Path& path) { return read_file(path).starts_with(report_opening); }

class HtmlReport final : public Tracker {
 public:
  explicit HtmlReport(RunFacts run) : run_(std::move(run)), path_(run_.folder / report_file) {
    if (std::filesystem::exists(path_) && !is_our_report(path_)) {
      fail("{} was not written by weft, and is left alone.", path_.string());
    }
  }

  void add(const Json& line, double /*time*/) override {
    step_ = line.at("step");
    tokens_ += line.value("tokens", int64_t{0});
    seconds_ += line.value("step_time", 0.0);
    for (size_t index = 0; index < charted_metrics.size(); ++index) {
      for (Curve& curve : curves_[index]) {
        const Json value = line.value(
            (curve.is_evaluation ? "eval_" : "") + std::string(charted_metrics[index]), Json());
        if (value.is_number() && std::isfinite(value.get<double>())) {
          curve.points.push_back({static_cast<double>(step_), value.get<double>()});
        }
      }
    }
  }

  void flush(const std::string& status) override {
    if (status == "running" && since_writing_ &&
        since_writing_->seconds() < seconds_between_reports)
      return;
    since_writing_.emplace();
    write_file(path_, fmt::format("{}{}{}<main>\n{}</main>\n{}{}", report_opening, report_style,
                                  header(status), charts(),
                                  answers_section("The best and the worst sample of recent groups",
                                                  recent_groups()) +
                                      answers_section("Answers", read_samples(run_.folder)),
                                  tables()));
  }

 private:
  std::string header(const std::string& status) const {
    return fmt::format(
        "<title>{0}</title>\n<header><h1>{0}</h1>\n<p><b>{1}</b> at step {2} of {3} · {4} in {5} · "
        "weft {6} · {7:%F %R} UTC</p></header>\n",
        as_html(run_.name), status, format_count(step_), format_count(run_.total_steps),
        counted(tokens_, "token"), format_duration(seconds_), WEFT_VERSION,
        std::chrono::system_clock::now());
  }

  std::string charts() const {
    std::string html;
    for (size_t index = 0; index < charted_metrics.size(); ++index) {
      std::string latest;
      for (const Curve& curve : curves_[index]) {
        if (curve.points.empty()) continue;
        latest += fmt::format(R"(<span><b class="{0}">{0}</b> {1}</span>)",
                              curve.is_evaluation ? "eval" : "train",
                              short_number(curve.points.back().value));
      }
      if (latest.empty()) continue;
      html += fmt::format("<figure><figcaption><b>{}</b>{}</figcaption>{}</figure>\n",
                          charted_metrics[index], latest, draw_chart(curves_[index]));
    }
    return html;
  }

  std::string shareable(const std::string& text) const {
    return without_folders(without_secrets(text), run_.private_folders);
  }

  std::string tables() const {
    std::string html = "<h2>The model and the data</h2>\n<table>\n";
    for (const auto& [label, text] : summary_so_far()) html += table_row(label, shareable(text));
    html += "</table>\n";
    if (const std::vector<std::string> warnings = log::first_warnings(); !warnings.empty()) {
      html += "<h2>Warnings</h2>\n<ul>\n";
      for (const std::string& text : warnings) {
        // Continuation lines and quoted text may contain rows of the data set.
        const std::string gist = without_quotations(text.substr(0, text.find('\n')));
        html += fmt::format("<li>{}</li>\n", as_html(shareable(gist)));
      }
      html += "</ul>\n<p>The run's log has them in full.</p>\n";
    }
    html += "<h2>Settings</h2>\n<table>\n";
    for (const auto& [key, value] : run_.settings.items()) html += table_row(key, as_shown(value));
    return html + "</table>\n";
  }

  RunFacts run_;
  Path path_;
  int64_t step_ = 0;
  int64_t tokens_ = 0;
  double seconds_ = 0;
  std::vector<std::array<Curve, 2>> curves_{charted_metrics.size(),
                                            {Curve{}, Curve{.is_evaluation = true}}};
  std::optional<Stopwatch> since_writing_;
};

}  // namespace

bool has_html_report(const Path& folder) {
  const Path path = folder / report_file;
  return std::filesystem::is_regular_file(path) && is_our_report(path);
}

std::unique_ptr<Tracker> make_html_report(RunFacts run) {
  return std::make_unique<HtmlReport>(std::move(run));
}

}  // namespace weft
