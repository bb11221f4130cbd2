#pragma once

#include "weft/job/job.h"

namespace weft {

/// Makes this rank's micro-batches of some examples. On a pod each has the rows of all devices, and
/// all have one shape.
class BatchLoader {
 public:
  BatchLoader(const Job& job, const Examples& examples, const Decoder& decoder);

  RankShare distribute_rows(Rows rows) const;

  /// On its way to the device. With a key, the adapter drops some inputs.
  Batch batch(const RankShare& share, size_t index, std::optional<RandomKey> dropout = {}) const;

 private:
  const Examples& examples_;
  const Decoder& decoder_;
  MicroBatchLimit limit_;
  std::optional<StaticShape> static_shape_;
};

}  // namespace weft
