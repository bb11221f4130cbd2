#pragma once

#include <functional>
#include <vector>

#include "weft/tokenizer/aligned_text.h"
#include "weft/tokenizer/field.h"
#include "weft/tokenizer/joint.h"

namespace weft::tokenizer {

/// Takes a word, which is never empty and is valid only during the call.
using WordSink = std::function<void(AlignedView)>;

/// Cuts text into the words that no token crosses. Each word goes through all the steps before
/// the next is cut, so a long text is never held as a list of words.
///
/// The steps come in two groups. `split` finds the words, and `respell` rewrites one and may cut
/// it further. The second depends on the word's bytes alone, so a word seen before can skip it.
class PreTokenizer {
 public:
  /// What becomes of a joint.
  enum class Fate { uncertain, between_words, may_be_in_word };

  struct Step {
    std::function<void(AlignedView, const WordSink&)> apply;
    /// Rewrites the joint as the step rewrites text.
    std::function<Fate(Joint&)> follow;
    bool rewrites = false;
    bool asks_place = false;  ///< it treats the text's first word differently
  };

  explicit PreTokenizer(const Field& field);

  void split(AlignedView text, const WordSink& sink) const;

  bool respells() const { return first_respelling_ < steps_.size(); }
  void respell(AlignedView word, const WordSink& sink) const;

  Fate follow(Joint& joint) const;

 private:
  std::vector<Step> steps_;
  size_t first_respelling_ = 0;
};

}  // namespace weft::tokenizer
