#pragma once

#include "weft/plan/weight_kinds.h"

namespace weft {

/// Bytes for each axis, in the order of `all_axes`.
struct Traffic : std::array<double, all_axes.size()> {
  double& along(Axis axis) { return (*this)[static_cast<int>(axis)]; }
  double along(Axis axis) const { return (*this)[static_cast<int>(axis)]; }
  double total() const;
  void add(const Traffic& other, double times = 1);
};

/// The bytes that a group of weights costs rank 0, whose shards are the largest.
struct GroupCosts {
  double stored = 0;
  double arriving = 0;                ///< the buffer of a gather in flight
  double flat_buffer = 0;             ///< the part of `arriving` that is then copied out
  double gathered = 0;                ///< copies of the weights in the form used for compute
  double gathered_beside_copies = 0;  ///< `gathered`, if `bfloat16_copies` are kept
  double accumulators = 0;            ///< for their gradients
  double reducing = 0;                ///< incoming gradients from other ranks
  double settling = 0;                ///< incoming gradients from replicas of the same shards
  Traffic gather{};
  Traffic reduce{};
  Traffic replicas{};  ///< once per step
  bool trains = false;

  void add(const GroupCosts& other, double times);
};

inline constexpr std::array group_byte_fields{
    &GroupCosts::stored,       &GroupCosts::arriving,
    &GroupCosts::gathered,     &GroupCosts::gathered_beside_copies,
    &GroupCosts::accumulators, &GroupCosts::reducing,
    &GroupCosts::settling,     &GroupCosts::flat_buffer};

/// A rank's memory and communication for the weights. It does not depend on the micro-batches.
struct WeightCosts {
  WeightCosts(const Workload& work, const WeightKinds& kinds);

  double weights = 0;
  double gradients = 0;
  double optimizer = 0;
  double moments = 0;          ///< the part of `optimizer` that can be offloaded
  double bfloat16_copies = 0;  ///< of the stored shards that need converting
  double most_updated = 0;     ///< the most elements updated in one tensor
  double optimizer_scratch = 0;
  double optimizer_flops = 0;

  GroupCosts embedding;
  std::vector<GroupCosts> blocks;
  GroupCosts head;
  Traffic per_step{};  ///< between replicas of the same shards
  Traffic in_optimizer{};
};

}  // namespace weft
