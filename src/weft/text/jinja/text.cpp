#include "weft/text/jinja/text.h"

#include <algorithm>

#include "weft/text/jinja/fault.h"

namespace weft::jinja {

Text::Text(std::string bytes, int source) : bytes_(std::move(bytes)) {
  check_size(size());
  spend(size());
  if (source != no_label) runs_.push_back({0, size(), source});
}

int Text::source() const {
  const auto run = std::ranges::find_if(runs_, [](Run each) { return each.source != no_label; });
  return run == runs_.end() ? no_label : run->source;
}

Text Text::slice(size_t begin, size_t end) const {
  Text part(bytes_.substr(begin, end - begin));
  auto run = std::ranges::lower_bound(runs_, begin, {}, &Run::end);
  for (; run != runs_.end() && run->begin <= end; ++run) {
    spend(sizeof(Run));
    const size_t first = std::max(run->begin, begin);
    const size_t last = std::min(run->end, end);
    const bool only_touches = first == last && run->begin < run->end && begin < end;
    if (!only_touches) part.runs_.push_back({first - begin, last - begin, run->source, run->turn});
  }
  return part;
}

void Text::append(std::string_view bytes) {
  check_size(size() + bytes.size());
  spend(bytes.size());
  bytes_ += bytes;
}

void Text::append(const Text& other) {
  check_size(runs_.size() + other.runs_.size(), sizeof(Run));
  spend(other.runs_.size() * sizeof(Run));
  for (const Run& run : other.runs_) {
    runs_.push_back({run.begin + size(), run.end + size(), run.source, run.turn});
  }
  append(other.bytes_);
}

void Text::append_turn(const Text& other, int turn) {
  spend((2 * other.runs_.size() + 1) * sizeof(Run));
  size_t covered = 0;
  const auto cover_up_to = [&](size_t end) {
    if (covered < end) runs_.push_back({covered + size(), end + size(), no_label, turn});
  };
  for (const Run& run : other.runs_) {
    cover_up_to(run.begin);
    runs_.push_back(
        {run.begin + size(), run.end + size(), run.source, run.turn == no_label ? turn : run.turn});
    covered = run.end;
  }
  cover_up_to(other.size());
  append(other.bytes_);
}

}  // namespace weft::jinja
