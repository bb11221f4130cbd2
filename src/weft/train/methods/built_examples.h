#pragma once

#include "weft/data/row_encoder.h"
#include "weft/reward/task_environment.h"

namespace weft {

/// Collects the examples that a method makes for one step.
class BuiltExamples {
 public:
  /// Only the answer can have targets. It is cut at `limit` tokens in all.
  void add(std::span<const TokenId> prompt, const ExampleView& answer, size_t limit = SIZE_MAX) {
    EncodedExample& all = examples_.emplace_back(std::vector(prompt.begin(), prompt.end()));
    all.labels.assign(prompt.size(), no_target);
    const size_t kept = std::min(answer.ids.size(), limit - std::min(limit, prompt.size()));
    std::ranges::copy(answer.ids.first(kept), std::back_inserter(all.ids));
    std::ranges::copy(answer.labels.first(kept), std::back_inserter(all.labels));
  }

  /// The sampled ids are the targets, and tools' results are not.
  void add(std::span<const TokenId> prompt, const Sample& sample) {
    std::vector<TokenId> labels = sample.ids;
    for (size_t index = 0; index < sample.tool_mask.size(); ++index) {
      if (sample.tool_mask[index] == 0) labels[index] = no_target;
    }
    add(prompt, ExampleView{sample.ids, labels});
  }

  Examples finish() const {
    std::vector<ExampleView> views;
    std::ranges::transform(examples_, std::back_inserter(views), &EncodedExample::view);
    return Examples::in_memory(views);
  }

 private:
  std::vector<EncodedExample> examples_;
};

}  // namespace weft
