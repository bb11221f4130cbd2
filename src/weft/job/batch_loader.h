#pragma once

#include "weft/job/job.h"

namespace weft {

/// Builds this rank's micro-batches. On a TPU pod, each micro-batch holds the rows of all devices,
/// and all micro-batches have the same static shape.
class BatchLoader {
 public:
  BatchLoader(const Job& job, const Examples& examples, const Decoder& decoder);

  RankShare distribute_rows(const Rows& rows) const;
  const PrefixSharing& sharing() const { return sharing_; }

  /// Starts the copy to the device. A `dropout` key turns on LoRA dropout.
  Batch batch(const RankShare& share, size_t index, std::optional<RandomKey> dropout = {}) const;

 private:
  const Examples& examples_;
  const Decoder& decoder_;
  MicroBatchLimit limit_;
  PrefixSharing sharing_;
  std::optional<StaticShape> static_shape_;
};

}  // namespace weft
