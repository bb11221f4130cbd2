#include "weft/chat/jinja/text.h"

#include <algorithm>

#include "weft/chat/jinja/fault.h"

namespace weft::jinja {
namespace {

Run moved(Run run, size_t begin, size_t end) {
  run.begin = begin;
  run.end = end;
  return run;
}

}  // namespace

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
    if (!only_touches) part.runs_.push_back(moved(*run, first - begin, last - begin));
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
    runs_.push_back(moved(run, run.begin + size(), run.end + size()));
  }
  append(other.bytes_);
}

void Text::append_tagged(const Text& other, int tag) {
  spend((2 * other.runs_.size() + 1) * sizeof(Run));
  size_t covered = 0;
  const auto add = [&](Run run) {
    if (run.tag == no_label) run.tag = tag;
    runs_.push_back(moved(run, run.begin + size(), run.end + size()));
    covered = run.end;
  };
  for (const Run& run : other.runs_) {
    if (covered < run.begin) add({covered, run.begin});
    add(run);
  }
  // An empty block still marks the position of an answer.
  if (covered < other.size() || other.runs_.empty()) add({covered, other.size()});
  append(other.bytes_);
}

void Text::append_in_place_of(const Run& run, std::string_view bytes) {
  spend(sizeof(Run));
  runs_.push_back(moved(run, size(), size() + bytes.size()));
  append(bytes);
}

}  // namespace weft::jinja
