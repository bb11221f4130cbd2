#pragma once

#include "weft/tokenizer/decoder.h"
#include "weft/tokenizer/pipeline.h"
#include "weft/tokenizer/post_processor.h"
#include "weft/tokenizer/source.h"
#include "weft/tokenizer/token_config.h"
#include "weft/tokenizer/tokenizer.h"

namespace weft {

/// A copy shares the model and the source.
struct Tokenizer::Parts {
  std::shared_ptr<const tokenizer::Source> source;
  tokenizer::TokenizerFolder folder;
  tokenizer::Pipeline pipeline;
  tokenizer::Decoder decoder;
  tokenizer::AddedTokens tokens;
  tokenizer::DeclaredTokens declared;
  tokenizer::PostProcessor post_processor;
  bool is_changed = false;  ///< it has tokens that are not in its files

  /// Derived from `tokens`.
  std::vector<std::string> special_tokens;
  std::vector<bool> is_special;  ///< by id

  static std::shared_ptr<const Parts> read(tokenizer::Source source,
                                           const tokenizer::TokenizerFolder& folder);

  /// Call it whenever `tokens` has changed.
  void index_tokens();
};

}  // namespace weft
