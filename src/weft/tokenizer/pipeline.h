#pragma once

#include <memory>

#include "weft/tokenizer/added_token_finder.h"
#include "weft/tokenizer/model.h"
#include "weft/tokenizer/pre_tokenizer.h"
#include "weft/tokenizer/word_cache.h"

namespace weft::tokenizer {

/// What one thread remembers from text to text.
struct Memory {
  uint64_t owner = 0;
  WordCache words;  ///< before they are respelt
  WordCache parts;  ///< as the model takes them

  /// The calling thread's own.
  static Memory& of_thread();
};

/// From text to tokens, through: added tokens, the normalizer, normalized added tokens, the
/// pre-tokenizer and the model. Copies share the model, and any thread may use one.
class Pipeline {
 public:
  /// Has no added tokens yet.
  explicit Pipeline(const TokenizerFile& file);

  void set_added_tokens(std::span<const AddedToken> tokens);

  const Vocabulary& vocabulary() const { return model_->vocabulary(); }

  /// Appends the ids of valid UTF-8, and their offsets if `with_offsets` is set, as `limits` need.
  void encode(std::string_view text, bool with_offsets, Memory& memory, Encoding& encoding,
              const TokenLimits& limits = {}) const;

  bool can_cut(Joint joint) const;

 private:
  class Run;

  uint64_t serial_;  ///< unlike an address, never the same for two models
  std::shared_ptr<const Model> model_;
  Normalizer normalizer_;
  PreTokenizer pre_tokenizer_;
  AddedTokenFinder raw_finder_;
  AddedTokenFinder normalized_finder_;
};

}  // namespace weft::tokenizer
