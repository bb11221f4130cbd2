#pragma once

#include "weft/data/examples.h"
#include "weft/data/model_text.h"
#include "weft/data/row_shape.h"

namespace weft {

struct EncodedRow {
  Example example;
  bool may_split;  ///< all of it is to be learnt, so a long one is split and not cut
  bool is_chat;
};

/// Turns rows into tokens and labels. Any thread may use it.
class RowEncoder {
 public:
  RowEncoder(const ModelText& text, int64_t vocabulary, bool answers_only)
      : text_(text), vocabulary_(vocabulary), answers_only_(answers_only) {}

  /// A fault is an InputError that names the field, and leaves file and line to the caller.
  EncodedRow encode(const Json& row, const RowShape& shape) const;

 private:
  EncodedRow from_tokens(const Json& row, const RowShape& shape) const;
  Example from_prompt(const Json& row, const RowShape& shape) const;
  /// The bytes from `first_target` on are to be learnt, and an end-of-text token after them.
  Example from_text(const std::string& text, int64_t first_target) const;
  /// The assistant's turns from message `first_target` on are to be learnt.
  Example from_chat(Json messages, const Json* tools, size_t first_target) const;

  std::vector<int32_t> read_ids(std::span<const Json> list, const std::string& name,
                                bool are_labels) const;

  const ModelText& text_;
  int64_t vocabulary_;
  bool answers_only_;
};

/// With the special tokens that the tokenizer adds, but no second BOS where the text has one.
Encoding encode_plain_text(const Tokenizer& tokenizer, std::string_view text);

/// Refuses a token that the model has no embedding for.
void check_vocabulary(std::span<const TokenId> ids, const Tokenizer& tokenizer, int64_t vocabulary);

}  // namespace weft
