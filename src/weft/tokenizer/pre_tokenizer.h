#pragma once

#include <functional>
#include <vector>

#include "weft/tokenizer/aligned_text.h"
#include "weft/tokenizer/field.h"
#include "weft/tokenizer/joint.h"

namespace weft::tokenizer {

/// Receives a word, which is never empty and is valid only during the call.
using WordSink = std::function<void(AlignedView)>;

/// Splits text into words, which no token crosses. Each word goes through all the steps before the
/// next is split off, so a long text is never stored as a list of words.
///
/// The steps form two groups. `split` finds the words. `respell` rewrites one word, for example
/// into the byte-level alphabet, and may split it further. `respell` depends only on the word's
/// bytes, so its result can be cached.
class PreTokenizer {
 public:
  /// Where a joint ends up after pre-tokenization.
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
