// `weft report`: several runs in one page.

#include <set>
#include <sstream>

#include <fmt/ranges.h>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/base/paths.h"
#include "weft/base/redaction.h"
#include "weft/checkpoint/search.h"
#include "weft/cli/commands.h"
#include "weft/job/model_record.h"
#include "weft/job/recall.h"
#include "weft/report/html_page.h"
#include "weft/report/run_curves.h"
#include "weft/settings/setting_info.h"
#include "weft/weights/file_names.h"

namespace weft::cli {
namespace {

constexpr size_t most_compared_runs = 10;

struct ReportedRun {
  Path folder;
  Settings settings;
  RunCurves curves;
  std::string title;
};

int64_t last_restart_in(const Path& folder) {
  const std::optional<RunState> state = recorded_run(newest_weights_in(folder));
  return state ? state->best_checkpoint.last_restart() : 0;
}

ReportedRun read_run(const Path& folder) {
  for (const char* name : {settings_file, metrics_file}) {
    if (std::error_code absent; std::filesystem::exists(folder / name, absent)) continue;
    reject("{} is not a run's folder: it has no {}.\nName the output_dir of a run.",
           folder.string(), name);
  }
  const Settings settings = settings_in_file(folder / settings_file);
  ReportedRun run{
      folder, settings, {settings, last_restart_in(folder)}, title_of_run(settings, folder)};
  std::istringstream lines(read_file(folder / metrics_file));
  int64_t number = 0;
  // A last line without its end is still being written.
  for (std::string text; std::getline(lines, text) && !lines.eof();) {
    const std::string where =
        fmt::format("{}, line {}", (folder / metrics_file).string(), ++number);
    if (trimmed(text).empty()) continue;
    const Json line = parse_json(text, where);
    if (!line.is_object() || !line.value("step", Json()).is_number_integer())
      reject("{}: it has no step.\nRemove that line.", where);
    run.curves.add(line);
  }
  return run;
}

std::string comparison_row(const std::string& label, const Names& cells) {
  std::string html = fmt::format("<tr><th>{}</th>", as_html(label));
  for (const std::string& cell : cells) html += fmt::format("<td>{}</td>", as_html(cell));
  return html + "</tr>\n";
}

std::string start_comparison_table(const std::vector<ReportedRun>& runs) {
  std::string html = "<div class=\"runs\"><table>\n<tr><th></th>";
  for (size_t index = 0; index < runs.size(); ++index)
    html += fmt::format(R"(<td><b class="run{}">● {}</b></td>)", index, as_html(runs[index].title));
  return html + "</tr>\n";
}

std::string results_table(const std::vector<ReportedRun>& runs) {
  Names steps;
  Names best;
  for (const ReportedRun& run : runs) {
    const Curve losses = run.curves.curve("loss");
    steps.push_back(
        format_count(losses.points.empty() ? 0 : static_cast<int64_t>(losses.points.back().step)));
    const BestEvaluation& own = run.curves.best();
    best.push_back(own.step() > 0 ? fmt::format("{} at step {}", own.describe(), own.step())
                                  : "none");
  }
  return start_comparison_table(runs) + comparison_row("steps", steps) +
         comparison_row("best evaluation", best) + "</table></div>\n";
}

/// Pages get shared, so paths lose their folders.
std::string shown_setting(const SettingInfo& info, const Settings& settings) {
  Json value = info.get(settings);
  for (Json& item : value) {
    if (info.is_path && item.is_string()) item = without_folder(item);
  }
  return value.is_null() ? "default" : without_secrets(as_shown(value));
}

std::string differences_table(const std::vector<ReportedRun>& runs) {
  std::string rows;
  for (const SettingInfo& info : all_settings()) {
    const auto differs = [&](const ReportedRun& run) {
      return info.get(run.settings) != info.get(runs.front().settings);
    };
    if (is_among(info.key, "output_dir run_name") || std::ranges::none_of(runs, differs)) continue;
    Names cells;
    for (const ReportedRun& run : runs) cells.push_back(shown_setting(info, run.settings));
    rows += comparison_row(info.key, cells);
  }
  if (rows.empty()) return "<p>The runs have the same settings.</p>\n";
  return start_comparison_table(runs) + rows + "</table></div>\n";
}

/// Runs of the same title get their parent folders' names too.
void tell_titles_apart(std::vector<ReportedRun>& runs) {
  std::multiset<std::string> titles;
  for (const ReportedRun& run : runs) titles.insert(run.title);
  for (ReportedRun& run : runs) {
    if (titles.count(run.title) == 1) continue;
    const Path folder =
        (std::filesystem::absolute(run.folder).lexically_normal() / "x").parent_path();
    run.title = folder.parent_path().filename() / folder.filename();
  }
}

}  // namespace

void report(std::span<const std::string> arguments) {
  Path output = "comparison.html";
  std::vector<ReportedRun> runs;
  for (size_t index = 0; index < arguments.size(); ++index) {
    const std::string& argument = arguments[index];
    if (argument == "--output" && index + 1 < arguments.size()) {
      output = expand_home(arguments[++index]);
    } else if (argument.starts_with("--output=")) {
      output = expand_home(argument.substr(argument.find('=') + 1));
    } else if (argument.starts_with("--")) {
      reject("did not expect {}. weft report takes run folders, and --output FILE.",
             excerpt(argument));
    } else if (runs.size() == most_compared_runs) {
      reject("a page has colors for {} runs. Name fewer.", most_compared_runs);
    } else {
      runs.push_back(read_run(expand_home(argument)));
    }
  }
  if (runs.empty()) reject("report needs the folders of runs, as in: weft report runs/a runs/b");
  if (has_entry(output) && (!std::filesystem::is_regular_file(output) || !is_page_of_weft(output)))
    reject("{} exists, and weft did not write it.\nPass --output with another name.",
           output.string());
  if (output.filename() == report_file && has_entry(output.parent_path() / settings_file))
    reject("{} is that run's own report.\nPass --output with another name.", output.string());
  tell_titles_apart(runs);
  Names titles;
  std::vector<RunCurves> curves;
  for (const ReportedRun& run : runs) {
    titles.push_back(run.title);
    curves.push_back(run.curves);
  }
  std::string page = start_page(fmt::format("{}", fmt::join(titles, " · "))) +
                     "</header>\n<h2>Results</h2>\n" + results_table(runs);
  if (runs.size() > 1) page += "<h2>Settings that differ</h2>\n" + differences_table(runs);
  if (output.has_parent_path()) make_folders(output.parent_path());
  write_file(output, page + "<h2>Metrics</h2>\n" + draw_charts(curves));
  print(output.string() + '\n');
}

std::string best_weights_of(const Path& folder) {
  const int64_t step = read_run(folder).curves.best().step();
  if (step == 0) return "";
  if (const CheckpointEntry entry{folder / checkpoint_name(step)}; entry.is_ours())
    return entry.folder;
  const std::optional<ModelRecord> model = ModelRecord::in(folder);
  return model && model->state.step_of_weights() == step ? folder.string() : "";
}

}  // namespace weft::cli
