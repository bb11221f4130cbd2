#pragma once

#include "weft/objective/objective.h"

namespace weft {

/// A classifier's outputs for each segment of a batch in which only the pooled tokens have targets:
/// [segments, classes], float32.
Tensor classify(Decoder& decoder, const Batch& batch);

/// The mean over examples of a loss on a classifier's outputs.
class ClassifierLoss final : public Objective {
 public:
  /// Gives [examples] each: the loss, in operations that autograd can differentiate, and then the
  /// metrics.
  using Loss = std::function<Tensors(const Tensor& outputs, std::span<const int64_t> examples)>;

  ClassifierLoss(Decoder& decoder, const PassOptions& pass, Loss loss,
                 std::vector<const char*> metrics, int64_t examples);

  void evaluate(const Batch& batch, std::span<const int64_t> examples) override;
  void differentiate(const Batch& batch, std::span<const int64_t> examples, bool is_last) override;
  Tensor sums() const override { return sums_; }
  Score total(const Tensor& of_all_ranks) const override;

 private:
  void add(const Tensor& outputs, std::span<const int64_t> examples);

  Decoder& decoder_;
  PassOptions pass_;
  Loss loss_;
  std::vector<const char*> metrics_;
  double examples_;
  Tensor sums_;
};

}  // namespace weft
