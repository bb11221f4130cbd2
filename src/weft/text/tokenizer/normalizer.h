#pragma once

#include <functional>
#include <vector>

#include "weft/text/tokenizer/aligned_text.h"
#include "weft/text/tokenizer/field.h"

namespace weft::tokenizer {

/// Rewrites text before it is cut into words.
class Normalizer {
 public:
  using Step = std::function<AlignedText(AlignedView)>;

  explicit Normalizer(const Field& field);

  /// The result is a view of `storage`, or `text` itself if there are no steps.
  AlignedView normalize(AlignedView text, AlignedText& storage) const;

 private:
  std::vector<Step> steps_;
};

/// `prefix` takes the origin of the first character, so the text must have one.
AlignedText prepend(std::string_view prefix, AlignedView text);

}  // namespace weft::tokenizer
