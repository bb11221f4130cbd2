#pragma once

#include <functional>
#include <set>
#include <vector>

#include "weft/tokenizer/aligned_text.h"
#include "weft/tokenizer/field.h"
#include "weft/tokenizer/joint.h"

namespace weft::tokenizer {

/// Rewrites text before it is cut into words.
class Normalizer {
 public:
  /// Every joint that a joint may be rewritten to; empty if the text cannot be cut there.
  using Joints = std::set<Joint>;

  struct Step {
    /// Appends the rewritten text to `result`. `text` is never empty.
    std::function<void(AlignedView text, AlignedText& result)> rewrite;
    std::function<Joints(Joint)> rewrite_joint;
  };

  explicit Normalizer(const Field& field);

  /// The result is a view of `storage`, or `text` itself if there are no steps.
  AlignedView normalize(AlignedView text, AlignedText& storage) const;

  Joints normalize(Joint joint) const;

 private:
  std::vector<Step> steps_;
};

/// The joint between two texts; none if either is empty.
Normalizer::Joints joint_between(std::string_view left, std::string_view right);

}  // namespace weft::tokenizer
