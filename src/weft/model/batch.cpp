#include "weft/model/batch.h"

#include <algorithm>

#include <ATen/ops/tensor.h>

namespace weft {

int64_t ExampleView::targets() const {
  if (labels.empty()) return 0;
  return std::ssize(labels) - 1 - std::ranges::count(labels.subspan(1), no_target);
}

Batch make_batch(std::span<const ExampleView> examples, int64_t first_position) {
  std::vector<int64_t> tokens;
  std::vector<int64_t> segments;
  std::vector<int64_t> positions;
  std::vector<int64_t> predictors;
  std::vector<int64_t> targets;
  for (size_t segment = 0; segment < examples.size(); ++segment) {
    const auto& [ids, labels] = examples[segment];
    for (size_t index = 0; index < ids.size(); ++index) {
      if (index + 1 < labels.size() && labels[index + 1] != no_target) {
        predictors.push_back(std::ssize(tokens));
        targets.push_back(labels[index + 1]);
      }
      tokens.push_back(ids[index]);
      segments.push_back(segment);
      positions.push_back(first_position + index);
    }
  }
  const auto flat = [](const std::vector<int64_t>& values) {
    return at::tensor(values, at::kLong);
  };
  return {.tokens = flat(tokens).unsqueeze(0),
          .places = {flat(segments).unsqueeze(0), flat(positions).unsqueeze(0)},
          .predictors = flat(predictors),
          .targets = flat(targets)};
}

}  // namespace weft
