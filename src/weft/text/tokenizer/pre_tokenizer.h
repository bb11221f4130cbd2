#pragma once

#include <functional>
#include <span>
#include <vector>

#include "weft/text/tokenizer/aligned_text.h"
#include "weft/text/tokenizer/field.h"

namespace weft::tokenizer {

/// Takes a word, which is never empty and is valid only during the call.
using WordSink = std::function<void(AlignedView)>;

/// Cuts text into the words that no token crosses. Each word goes through all the steps before
/// the next is cut, so a long text is never held as a list of words.
class PreTokenizer {
 public:
  using Step = std::function<void(AlignedView, const WordSink&)>;

  explicit PreTokenizer(const Field& field);

  void split(AlignedView text, const WordSink& sink) const;

 private:
  std::vector<Step> steps_;
};

}  // namespace weft::tokenizer
