#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "weft/text/tokenizer/tokenizer_file.h"
#include "weft/text/tokenizer/vocabulary.h"

namespace weft::tokenizer {

struct Token {
  TokenId id;
  Range bytes;  ///< in the word; never empty
};

/// Cuts a word into tokens. Any thread may use one.
class Model {
 public:
  virtual ~Model() = default;

  virtual const Vocabulary& vocabulary() const = 0;

  /// Replaces the contents of `tokens`.
  virtual void tokenize(std::string_view word, std::vector<Token>& tokens) const = 0;
};

/// Byte-pair encoding.
std::unique_ptr<Model> read_bpe(const TokenizerFile& file);

}  // namespace weft::tokenizer
