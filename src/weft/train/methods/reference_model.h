#pragma once

#include "weft/objective/per_token.h"
#include "weft/train/method.h"

namespace weft {

/// Collective. A model's log-probabilities of the targets in this rank's micro-batches.
TokenTable target_log_probs(Decoder& model, const BatchLoader& loader, const Examples& examples,
                            const RankShare& share, const PassOptions& pass);

/// A reference that is asked at every step. For an adapter it is the same decoder with the
/// adapter's starting values, so the base model is in memory once.
class ReferenceModel {
 public:
  /// Collective.
  ReferenceModel(const Job& job, const Preparation& context);

  /// Collective. `target_log_probs` of the reference of `model`.
  TokenTable log_probs(Decoder& model, const Examples& examples, const RankShare& share,
                       const PassOptions& pass);

 private:
  void swap_adapter(Decoder& model);

  const Job& job_;
  std::unique_ptr<Decoder> own_;
  Tensors other_values_;
  std::function<void()> release_weights_;
};

}  // namespace weft
