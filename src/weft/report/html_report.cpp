#include "weft/report/html_report.h"

#include <fmt/chrono.h>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/base/range.h"
#include "weft/base/redaction.h"
#include "weft/report/completions.h"
#include "weft/report/html_page.h"
#include "weft/report/progress.h"
#include "weft/report/run_curves.h"
#include "weft/report/samples.h"
#include "weft/weights/file_names.h"

namespace weft {
namespace {

constexpr double seconds_between_reports = 60;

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

class HtmlReport final : public Tracker {
 public:
  explicit HtmlReport(RunFacts run)
      : run_(std::move(run)),
        path_(run_.folder / report_file),
        curves_(settings_from_json(run_.settings), run_.last_restart) {
    if (std::filesystem::exists(path_) && !is_page_of_weft(path_)) {
      fail("{} was not written by weft, and is left alone.", path_.string());
    }
  }

  void add(const Json& line, double /*time*/) override {
    step_ = line.at("step");
    tokens_ += line.value("tokens", int64_t{0});
    seconds_ += line.value("step_time", 0.0);
    curves_.add(line);
  }

  void flush(const std::string& status) override {
    if (status == "running" && since_writing_ &&
        since_writing_->seconds() < seconds_between_reports)
      return;
    since_writing_.emplace();
    write_file(path_, start_page(title_of_run(settings_from_json(run_.settings), run_.folder)) +
                          header(status) + draw_charts({&curves_, 1}) +
                          answers_section("The best and the worst sample of recent groups",
                                          recent_groups()) +
                          answers_section("Answers", read_samples(run_.folder)) + tables());
  }

 private:
  std::string header(const std::string& status) const {
    std::string html =
        fmt::format("<p><b>{}</b> at step {} of {} · {} in {} · weft {} · {:%F %R} UTC</p>\n",
                    status == "finished" && step_ < run_.total_steps ? "finished early" : status,
                    format_count(step_), format_count(run_.total_steps), counted(tokens_, "token"),
                    format_duration(seconds_), WEFT_VERSION, std::chrono::system_clock::now());
    if (const int64_t step = curves_.best().step(); step > 0) {
      const std::string checkpoint = fmt::format("checkpoint-{}", step);
      html += fmt::format("<p>The best evaluation is that of step {}, with {}{}.</p>\n",
                          format_count(step), curves_.best().describe(),
                          std::filesystem::exists(run_.folder / checkpoint)
                              ? fmt::format(". Its weights are in <b>{}</b>", checkpoint)
                              : "");
    }
    return html + "</header>\n";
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
  RunCurves curves_;
  int64_t step_ = 0;
  int64_t tokens_ = 0;
  double seconds_ = 0;
  std::optional<Stopwatch> since_writing_;
};

}  // namespace

bool has_html_report(const Path& folder) {
  const Path path = folder / report_file;
  return std::filesystem::is_regular_file(path) && is_page_of_weft(path);
}

std::unique_ptr<Tracker> make_html_report(RunFacts run) {
  return std::make_unique<HtmlReport>(std::move(run));
}

}  // namespace weft
