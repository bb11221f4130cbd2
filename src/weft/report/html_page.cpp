#include "weft/report/html_page.h"

#include <fmt/format.h>

namespace weft {
namespace {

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
figcaption span { margin-left: 1em; white-space: nowrap; display: inline-block }
.train, .run0 { color: #2f7ed8 } .eval, .run1 { color: #e0761a } .run2 { color: #2a9d58 }
.run3 { color: #d63f58 } .run4 { color: #9467d8 } .run5 { color: #a9794c } .run6 { color: #18a8b8 }
.run7 { color: #d667b8 } .run8 { color: #a3a31c } .run9 { color: #80868e }
svg path { stroke: var(--faint) }
svg text { font-size: 11px; fill: var(--grey); text-anchor: middle } svg .y { text-anchor: end }
polyline { fill: none; stroke: currentColor; stroke-width: 1.5; stroke-linejoin: round }
polygon { fill: currentColor; opacity: .2 } circle { fill: currentColor }
circle.best { fill: none; stroke: currentColor; stroke-width: 2 }
table { border-collapse: collapse }
th { text-align: left; font-weight: normal; padding-right: 1.5em; vertical-align: top }
summary { cursor: pointer }
details table { width: 100%; table-layout: fixed; margin-bottom: 1em }
details td { vertical-align: top; padding: .4em 1em .4em 0; border-top: 1px solid var(--faint) }
details th:last-child { width: 4em }
.runs { overflow-x: auto } .runs td { min-width: 7em; padding-right: 1.5em; vertical-align: top }
td, li { white-space: pre-wrap; overflow-wrap: anywhere }
</style>
)";

}  // namespace

std::string start_page(std::string_view title) {
  return fmt::format("{0}{1}<title>{2}</title>\n<header><h1>{2}</h1>\n", report_opening,
                     report_style, as_html(title));
}

bool is_page_of_weft(const Path& path) { return read_file(path).starts_with(report_opening); }

std::string as_html(std::string_view text) {
  std::string html;
  for (const char sign : text) {
    const bool is_markup = std::string_view("<>&\"'").find(sign) != std::string_view::npos;
    html += is_markup ? fmt::format("&#{};", int{sign}) : std::string(1, sign);
  }
  return html;
}

}  // namespace weft
