#pragma once

#include <array>
#include <memory>
#include <string_view>
#include <vector>

#include "weft/tokenizer/seams.h"
#include "weft/tokenizer/tokenizer_file.h"
#include "weft/tokenizer/vocabulary.h"

namespace weft::tokenizer {

struct Token {
  TokenId id;
  Range bytes;  ///< in the word; never empty
};

/// Splits a word into tokens. Thread-safe.
class Model {
 public:
  virtual ~Model() = default;

  virtual const Vocabulary& vocabulary() const = 0;

  /// Replaces the contents of `tokens`.
  virtual void tokenize(std::string_view word, std::vector<Token>& tokens) const = 0;

  /// Null if a word can only be tokenized whole.
  virtual const Seams* seams() const { return nullptr; }
};

/// Byte-pair encoding.
std::unique_ptr<Model> read_bpe(const TokenizerFile& file);

/// Unigram, which picks the most likely sequence of pieces.
std::unique_ptr<Model> read_unigram(const TokenizerFile& file);

/// The byte tokens, such as <0x0A>, that encode characters missing from the vocabulary.
class ByteFallback {
 public:
  /// Empty unless the model's `byte_fallback` is set.
  ByteFallback(const Field& model, const Vocabulary& vocabulary);

  /// Appends one token for each byte of `text`, all with the offsets `bytes`. Returns false, and
  /// appends nothing, if a byte has no token.
  bool spell(std::string_view text, Range bytes, std::vector<Token>& tokens) const;

  bool spells_everything() const;

 private:
  std::array<std::optional<TokenId>, 256> ids_;
};

}  // namespace weft::tokenizer
