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

/// What a group of weights costs the first rank, whose pieces are the largest. In bytes.
struct GroupCosts {
  double stored = 0;
  double arriving = 0;                ///< what a gather holds while it is under way
  double gathered = 0;                ///< copies of the weights, as they are computed with
  double gathered_beside_copies = 0;  ///< the same where `bfloat16_copies` are kept
  double accumulators = 0;            ///< for their gradients
  double reducing = 0;                ///< the gradients of other ranks, as they arrive
  double settling = 0;                ///< the same from those that store the same pieces
  Traffic gather{};
  Traffic reduce{};
  bool trains = false;

  void add(const GroupCosts& other, double times);
};

inline constexpr std::array group_byte_fields{
    &GroupCosts::stored,       &GroupCosts::arriving,
    &GroupCosts::gathered,     &GroupCosts::gathered_beside_copies,
    &GroupCosts::accumulators, &GroupCosts::reducing,
    &GroupCosts::settling};

/// What a rank holds and moves of the model's weights, whatever its micro-batches.
struct WeightCosts {
  WeightCosts(const Workload& work, const WeightKinds& kinds);

  double weights = 0;
  double gradients = 0;
  double optimizer = 0;
  double moments = 0;          ///< the part of that which can be offloaded
  double bfloat16_copies = 0;  ///< of the stored pieces that need converting
  double most_updated = 0;     ///< values of one tensor

  GroupCosts embedding;
  std::vector<GroupCosts> blocks;
  GroupCosts head;
  Traffic per_step{};  ///< between the ranks that store the same pieces
};

}  // namespace weft
