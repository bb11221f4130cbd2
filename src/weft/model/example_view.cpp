#include "weft/model/example_view.h"

#include <algorithm>

#include "weft/kernels/constants.h"

namespace weft {

int64_t ExampleView::targets() const {
  if (labels.empty()) return 0;
  return std::ssize(labels) - 1 - std::ranges::count(labels.subspan(1), no_target);
}

int64_t ExampleView::answer_start() const {
  int64_t end = std::ssize(labels);
  while (end > 1 && labels[end - 1] == no_target) --end;
  if (end <= 1) return std::ssize(labels);
  while (end > 1 && labels[end - 1] != no_target) --end;
  return end;
}

int64_t ExampleView::first_target() const {
  int64_t first = 1;
  while (first < std::ssize(labels) && labels[first] == no_target) ++first;
  return first;
}

std::vector<ExampleView> ExampleView::sides() const {
  if (rejected == 0) return {*this};
  return {{ids.first(rejected), labels.first(rejected)},
          {ids.subspan(rejected), labels.subspan(rejected)}};
}

std::vector<ExampleView> all_sides(std::span<const ExampleView> examples) {
  std::vector<ExampleView> sides;
  for (const ExampleView& example : examples)
    std::ranges::copy(example.sides(), std::back_inserter(sides));
  return sides;
}

}  // namespace weft
