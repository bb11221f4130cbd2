#pragma once

#include "weft/model/decoder.h"

namespace weft {

/// Brings groups of weights to a pass in a known order. While one is in use the next is on its
/// way, and the gradients of the one before are on theirs.
class WeightTraffic {
 public:
  WeightTraffic(Decoder& decoder, std::vector<WeightGroup> order);
  ~WeightTraffic() { release(); }
  WeightTraffic(const WeightTraffic&) = delete;
  WeightTraffic& operator=(const WeightTraffic&) = delete;

  /// Frees the current group and makes the next one whole.
  void advance();

  void open_gradients(const WeightGroup& group);

  /// Starts adding the group's gradients to the ranks that store them.
  void reduce_gradients(const WeightGroup& group);

  /// Waits until all gradients have arrived.
  void finish();

 private:
  void prefetch();
  void release();

  Decoder& decoder_;
  std::vector<WeightGroup> order_;
  size_t next_ = 0;
  Pending<Tensors> gathering_;
  Pending<void> reducing_;
};

}  // namespace weft
