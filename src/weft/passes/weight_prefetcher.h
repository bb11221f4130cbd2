#pragma once

#include "weft/model/decoder.h"

namespace weft {

/// Brings groups of weights to a pass in a known order. While one is in use the next is on its
/// way, and the gradients of the one before are on theirs. Weights that are kept on the host come
/// to the device one group earlier still.
class WeightPrefetcher {
 public:
  WeightPrefetcher(Decoder& decoder, std::vector<WeightGroup> order);
  ~WeightPrefetcher() { release(); }
  WeightPrefetcher(const WeightPrefetcher&) = delete;
  WeightPrefetcher& operator=(const WeightPrefetcher&) = delete;

  /// Frees the current group and brings the next one to hand. `input` is what that will work on.
  void advance(const Tensor& input = {});

  void open_gradients(const WeightGroup& group);

  /// Starts adding the group's gradients to the ranks that store them. If they are `complete`, they
  /// go on from there to their owners.
  void reduce_gradients(const WeightGroup& group, bool complete);

  /// Waits until all gradients have arrived.
  void finish();

 private:
  /// A group's stored pieces, once they are on the device and up to date.
  using Ready = Pending<std::vector<Stored>>;

  Ready make_ready(const WeightGroup& group);
  void prefetch();
  void advance_on_pod(const Tensor& input);
  void release();
  void move_gradients_on();

  Decoder& decoder_;
  std::vector<WeightGroup> order_;
  size_t next_ = 0;
  Ready readying_;
  Pending<Tensors> gathering_;
  Pending<void> reducing_;
  std::vector<Stored> to_settle_;  ///< once `reducing_` is done
  Pending<void> settling_;
  Tensor last_input_;
};

}  // namespace weft
