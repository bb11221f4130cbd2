#pragma once

#include "weft/model/decoder.h"

namespace weft {

/// Gathers groups of weights for a pass, in a known order. While one group is in use, the next is
/// being gathered and the previous one's gradients are being reduced. Offloaded weights are copied
/// to the device one group earlier still.
class WeightPrefetcher {
 public:
  WeightPrefetcher(Decoder& decoder, std::vector<WeightGroup> order);
  ~WeightPrefetcher() { release(); }
  WeightPrefetcher(const WeightPrefetcher&) = delete;
  WeightPrefetcher& operator=(const WeightPrefetcher&) = delete;

  /// Frees the current group and waits for the next. `input` is the next group's input.
  void advance(const Tensor& input = {});

  /// In place of `advance`: gathers one group after the other, and keeps them all.
  void hold_all();

  void open_gradients(const WeightGroup& group);

  /// Starts adding the group's gradients to the ranks that store them. If they are `complete`, they
  /// are then summed into their owners.
  void reduce_gradients(const WeightGroup& group, bool complete);

  /// Waits until all gradients have arrived.
  void finish();

 private:
  /// A group's stored pieces, once they are on the device and up to date.
  using Ready = Pending<std::vector<Stored>>;

  Ready make_ready(const WeightGroup& group);
  void prefetch();
  void hold_next();
  void advance_on_pod(const Tensor& input);
  void release();
  void advance_gradients();

  Decoder& decoder_;
  std::vector<WeightGroup> order_;
  size_t first_held_ = 0;
  size_t next_ = 0;
  Ready readying_;
  Pending<Tensors> gathering_;
  Pending<void> reducing_;
  std::vector<Stored> to_settle_;  ///< once `reducing_` is done
  Pending<void> settling_;
  Tensor last_input_;
};

}  // namespace weft
