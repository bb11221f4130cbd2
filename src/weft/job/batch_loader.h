#pragma once

#include "weft/job/job.h"

namespace weft {

/// What a method may change about its batches.
struct BatchOptions {
  /// Gives a segment other labels. `side` is 1 for a pair's rejected side. There may be one label
  /// more than tokens, so that the last token has a target.
  std::function<std::vector<int32_t>(const ExampleView& segment, size_t side)> relabel;
  const Architecture* teacher = nullptr;  ///< it reads the same batches
};

/// Targets only the token that the classifier reads.
BatchOptions pooling_for(const Architecture& classifier);

/// Builds this rank's micro-batches. On a TPU pod, each micro-batch holds the rows of all devices,
/// and all micro-batches have the same static shape.
class BatchLoader {
 public:
  BatchLoader(const Job& job, const Examples& examples, const Decoder& decoder,
              BatchOptions options = {});

  RankShare distribute_rows(const Rows& rows) const;
  const PrefixSharing& sharing() const { return sharing_; }

  /// Starts the copy to the device. A `dropout` key turns on LoRA dropout and NEFTune.
  Batch batch(const RankShare& share, size_t index, std::optional<RandomKey> dropout = {}) const;

 private:
  Batch unpadded_batch(const Rows& rows) const;

  const Examples& examples_;
  double neftune_alpha_;
  const Decoder& decoder_;
  BatchOptions options_;
  MicroBatchLimit limit_;
  PrefixSharing sharing_;
  std::optional<StaticShape> static_shape_;
};

}  // namespace weft
