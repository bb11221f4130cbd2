#pragma once

#include <memory>

#include "weft/tokenizer/added_token_finder.h"
#include "weft/tokenizer/model.h"
#include "weft/tokenizer/pre_tokenizer.h"
#include "weft/tokenizer/word_cache.h"

namespace weft::tokenizer {

/// One thread's caches, kept from text to text.
struct ThreadCaches {
  uint64_t owner = 0;
  WordCache words;  ///< keyed by the word before `PreTokenizer::respell`
  WordCache parts;  ///< keyed by the text that the model gets

  /// The calling thread's instance.
  static ThreadCaches& of_thread();
};

/// Turns text into tokens in these stages: added tokens, the normalizer, normalized added tokens,
/// the pre-tokenizer and the model. Copies share the model. Thread-safe.
class Pipeline {
 public:
  /// Has no added tokens yet.
  explicit Pipeline(const TokenizerFile& file);

  void set_added_tokens(std::span<const AddedToken> tokens);

  const Vocabulary& vocabulary() const { return model_->vocabulary(); }

  /// Appends the ids of valid UTF-8 text. Also appends their offsets if `with_offsets` is set,
  /// which `limits` requires.
  void encode(std::string_view text, bool with_offsets, ThreadCaches& memory, Encoding& encoding,
              const TokenLimits& limits = {}) const;

  bool can_cut(Joint joint) const;

 private:
  class Run;

  uint64_t serial_;  ///< identifies the model; unlike an address, it is never reused
  std::shared_ptr<const Model> model_;
  Normalizer normalizer_;
  PreTokenizer pre_tokenizer_;
  AddedTokenFinder raw_finder_;
  AddedTokenFinder normalized_finder_;
};

}  // namespace weft::tokenizer
