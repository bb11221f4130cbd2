#pragma once

#include "weft/data/model_text.h"
#include "weft/data/pair_rows.h"
#include "weft/model/batch.h"

namespace weft {

class PromptEncoder;

struct EncodedExample {
  std::vector<int32_t> ids;
  /// Unshifted, with `no_target` where there is no loss; empty where every token is a target.
  std::vector<int32_t> labels;
  bool may_split = false;  ///< every token is a target, so a long example is split, not truncated
  int64_t rejected = 0;    ///< as in `ExampleView`
  Json fields;             ///< see `TokenFile::fields`

  ExampleView view() const { return {ids, labels.empty() ? ids : labels, rejected}; }
};

struct EncodedRow {
  /// Usually one. Several for a packed row, or for a chat whose template rewrites earlier turns.
  std::vector<EncodedExample> examples;
  bool is_chat = false;
};

/// The settings `assistant_only_loss` and `completion_only_loss`.
struct LossScope {
  bool answers_only = true;
  bool completions_only = true;
};

/// Converts rows to tokens and labels. Thread-safe.
class RowEncoder {
 public:
  /// `prompts` is needed only for rows that are used as prompts.
  RowEncoder(const ModelText& text, int64_t vocabulary, LossScope scope,
             const PromptEncoder* prompts = nullptr)
      : text_(text), vocabulary_(vocabulary), scope_(scope), prompts_(prompts) {}

  /// A bad value is an InputError that names the field. The caller adds the file and line.
  EncodedRow encode(const Json& row, const RowShape& shape) const;

  // A prompt and an answer, as one side of a preference pair is encoded.
  EncodedExample with_answer(const Chat& chat, size_t prompt_messages) const;
  EncodedExample with_answer(const std::string& prompt, const std::string& answer) const;

  // For a text that is encoded in parts: add the special tokens before its first ids, and after its
  // last.
  void open_text(std::vector<TokenId>& ids) const;
  void close_text(std::vector<TokenId>& ids) const;

  const ModelText& text() const { return text_; }
  const Tokenizer& tokenizer() const { return text_.tokenizer(); }
  int64_t vocabulary() const { return vocabulary_; }
  const PromptEncoder& prompts() const { return *prompts_; }

 private:
  EncodedRow from_untokenized(const Json& row, const RowShape& shape) const;
  EncodedRow from_text(const std::string& text) const;
  EncodedRow from_rated(const Json& row, const RowShape& shape) const;
  EncodedRow from_classified(const Json& row, const RowShape& shape) const;
  EncodedRow from_pair(const Json& row, const RowShape& shape) const;
  EncodedRow from_chosen(const Json& row, const RowShape& shape) const;
  /// The targets are the text from byte `first_target` on, and an appended end-of-text token.
  EncodedExample from_completed_text(const std::string& text, int64_t first_target) const;
  EncodedRow from_chat(const Chat& chat, size_t prompt_messages = 0) const;
  std::array<EncodedExample, 2> sides_of(const TextPair& pair) const;
  std::array<EncodedExample, 2> sides_of(const ChatPair& pair) const;

  const ModelText& text_;
  int64_t vocabulary_;
  LossScope scope_;
  const PromptEncoder* prompts_;
};

/// Adds the tokenizer's special tokens, but no second BOS if the text already starts with one.
Encoding encode_plain_text(const Tokenizer& tokenizer, std::string_view text);

/// Without its image, a row would teach the model to describe what it cannot see.
void refuse_media(const Json& row, const RowShape& shape);

/// Refuses a token that the model has no embedding for.
void check_vocabulary(std::span<const TokenId> ids, const Tokenizer& tokenizer, int64_t vocabulary);

}  // namespace weft
