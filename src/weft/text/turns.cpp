#include "weft/text/turns.h"

#include <algorithm>
#include <span>

#include "weft/text/jinja/unicode.h"

namespace weft {
namespace {

using jinja::no_label;
using jinja::Run;
using Runs = std::span<const Run>;

Range bytes_of(Runs runs) {
  return {static_cast<int64_t>(runs.front().begin), static_cast<int64_t>(runs.back().end)};
}

/// The part of `runs` from the first to the last one that derives from the message.
Runs content_in(Runs runs, int message) {
  while (!runs.empty() && runs.front().source != message) runs = runs.subspan(1);
  while (!runs.empty() && runs.back().source != message) runs = runs.first(runs.size() - 1);
  return runs;
}

/// The runs of each message that the rendering shows in any way.
struct Traces {
  std::vector<Runs> passes;
  Runs anywhere;  ///< from its first byte to its last, in whichever turns
};

std::vector<Traces> trace(Runs runs, size_t messages) {
  std::vector<Traces> traces(messages);
  for (size_t at = 0; at < runs.size(); ++at) {
    const Run& run = runs[at];
    if (run.source != no_label) {
      Runs& known = traces[run.source].anywhere;
      known = Runs(known.empty() ? &run : known.data(), &run + 1);
    }
    if (run.turn == no_label) continue;
    std::vector<Runs>& passes = traces[run.turn].passes;
    if (at > 0 && runs[at - 1].turn == run.turn && runs[at - 1].end == run.begin) {
      passes.back() = Runs(passes.back().data(), &run + 1);
    } else {
      passes.emplace_back(&run, 1);
    }
  }
  return traces;
}

Range room_around(const jinja::Text& text, Runs inner) {
  const Runs all = text.runs();
  const auto is_content = [](const Run& run) { return run.source != no_label; };
  const Runs before(all.data(), inner.data());
  const Runs after = all.subspan(before.size() + inner.size());
  const auto previous = std::find_if(before.rbegin(), before.rend(), is_content);
  const auto next = std::ranges::find_if(after, is_content);
  return {static_cast<int64_t>(previous == before.rend() ? 0 : previous->end),
          static_cast<int64_t>(next == after.end() ? text.size() : next->begin)};
}

Turn locate(const jinja::Text& text, Traces traces, int message) {
  // Of several loops, one may only look at the messages and leave stray white space.
  std::vector<Runs>& passes = traces.passes;
  if (!traces.anywhere.empty()) {
    std::erase_if(passes, [&](Runs pass) { return content_in(pass, message).empty(); });
  } else if (passes.size() > 1) {
    std::erase_if(passes, [&](Runs pass) {
      const Range bytes = bytes_of(pass);
      return jinja::is_blank(std::string_view(text.bytes()).substr(bytes.begin, bytes.size()));
    });
  }
  // A later turn may quote the message, as a tool's result quotes the name in the call.
  const Runs content = passes.empty() ? traces.anywhere : content_in(passes[0], message);
  const Runs inner = content.empty() && !passes.empty() ? passes[0] : content;
  Turn turn;
  if (inner.empty()) return turn;
  if (!content.empty()) turn.content = bytes_of(content);
  if (!passes.empty()) turn.pass = bytes_of(passes[0]);
  turn.room = room_around(text, inner);
  turn.scattered = passes.size() > 1 || std::ranges::any_of(inner, [&](const Run& run) {
                     return run.source != no_label && run.source != message;
                   });
  return turn;
}

}  // namespace

std::vector<Turn> locate_turns(const jinja::Text& text, size_t messages) {
  std::vector<Turn> turns;
  for (Traces& traces : trace(text.runs(), messages)) {
    turns.push_back(locate(text, std::move(traces), static_cast<int>(turns.size())));
  }
  return turns;
}

}  // namespace weft
