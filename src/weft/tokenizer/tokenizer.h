#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/base/files.h"
#include "weft/base/range.h"

namespace weft {

namespace tokenizer {
struct AddedToken;
}

using TokenId = int32_t;

struct Encoding {
  std::vector<TokenId> ids;
  /// Each token's byte range in the text, never trimmed of spaces. Tokens that the post-processor
  /// adds have an empty range.
  std::vector<Range> offsets;
};

/// Constraints on tokenization. Both lists are byte offsets, in increasing order.
struct TokenLimits {
  std::span<const Range> plain;     ///< added tokens are not matched in these ranges
  std::span<const int64_t> breaks;  ///< no token of the model's vocabulary spans these offsets
};

/// A Hugging Face tokenizer. Copies share their tables. Thread-safe.
class Tokenizer {
 public:
  /// Whether the folder has tokenizer.json, tokenizer.model, or vocab.json with merges.txt.
  static bool exists_in(const Path& folder);

  /// Loads the first of those formats that exists, with the special tokens that
  /// tokenizer_config.json and special_tokens_map.json name.
  static Tokenizer load(const Path& folder);

  /// From the bytes of a tokenizer.json alone; reads no file.
  static Tokenizer from_json(std::string_view bytes);

  /// `add_special_tokens` runs the post-processor, which may add BOS; a chat template writes its
  /// own special tokens. Throws an InputError if the text is not UTF-8.
  Encoding encode(std::string_view text, bool add_special_tokens,
                  const TokenLimits& limits = {}) const;

  /// Like `encode`, but faster because it computes no offsets.
  std::vector<TokenId> encode_ids(std::string_view text, bool add_special_tokens) const;

  /// The ids that the post-processor puts before and after a text.
  std::pair<std::vector<TokenId>, std::vector<TokenId>> frame() const;

  /// Always valid UTF-8: stray bytes become U+FFFD. Ids without a token are left out.
  std::string decode(std::span<const TokenId> ids, bool skip_special_tokens = false) const;

  std::optional<TokenId> id_of(std::string_view token) const;

  /// Null for an id without a token.
  const std::string* token_of(TokenId id) const;

  /// What the token stands for inside a text. It may be only a part of a character.
  std::string bytes_of(TokenId id) const;

  /// Its tokenizer.json, which may lack some of `added_tokens`.
  std::string_view file_text() const;
  std::vector<tokenizer::AddedToken> added_tokens() const;

  /// One more than the largest id.
  int64_t size() const;

  /// Special tokens by role: "bos_token", "eos_token", "pad_token" and so on.
  const std::map<std::string, std::string>& named_tokens() const;

  /// The text of every added token that is marked special.
  const std::vector<std::string>& special_tokens() const;

  /// The text of every other added token.
  std::vector<std::string> other_added_tokens() const;

  /// A copy whose "eos_token" is `token`, which must already exist.
  Tokenizer with_eos_token(const std::string& token) const;

  /// As transformers' `add_tokens(plain)` and then `add_special_tokens(special)`: known tokens keep
  /// their ids, and new ones follow `size()`.
  Tokenizer with_tokens(const std::vector<std::string>& plain,
                        const std::vector<std::string>& special) const;

  /// The files, by name, to write over a copy of the original files, so that weft and transformers
  /// both load this tokenizer and give the same ids.
  std::map<std::string, std::string> changed_files() const;

 private:
  friend class StreamEncoder;
  struct Parts;
  explicit Tokenizer(std::shared_ptr<const Parts> parts);

  std::shared_ptr<const Parts> parts_;
};

/// Encodes a document of any size, giving the same ids as `encode_ids(whole, false)`. It buffers
/// only the text since the last point where a cut cannot change the ids, usually the last word.
class StreamEncoder {
 public:
  StreamEncoder(Tokenizer tokenizer, int threads);
  StreamEncoder(StreamEncoder&&) noexcept;
  StreamEncoder& operator=(StreamEncoder&&) noexcept;
  ~StreamEncoder();

  /// Takes the next part, which must end at a character boundary, and returns the ids that are now
  /// final. The threads split one part between them, so pass a few hundred kilobytes per thread.
  std::vector<TokenId> push(std::string_view part);

  /// The remaining ids.
  std::vector<TokenId> finish();

 private:
  class State;
  std::unique_ptr<State> state_;
};

/// Turns tokens into text as they are generated, holding back incomplete UTF-8 characters.
class StreamDecoder {
 public:
  /// `context` is the prompt, which decides such things as the first token's leading space.
  StreamDecoder(Tokenizer tokenizer, std::span<const TokenId> context);

  /// The text that this token completes.
  std::string push(TokenId id);

  /// Whatever was held back.
  std::string finish();

 private:
  std::string release(const std::string& text);

  Tokenizer tokenizer_;
  /// The tokens last emitted, as context for the decoder, followed by the tokens held back.
  std::vector<TokenId> window_;
  size_t shown_tokens_;
  std::string shown_text_;
};

}  // namespace weft
