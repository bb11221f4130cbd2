#pragma once

#include "weft/data/model_text.h"
#include "weft/data/row_shape.h"
#include "weft/model/architecture.h"

namespace weft {

struct Prompt {
  /// All but `row` and `ids`, to be stored beside them.
  Json fields() const {
    return Json::array({is_chat, has_answer, input, columns, template_variables});
  }
  static Prompt from_fields(int64_t row, std::vector<TokenId> ids, const Json& fields) {
    return {row, std::move(ids), fields[0], fields[1], fields[2], fields[3], fields[4]};
  }

  int64_t row = 0;  ///< its index among the data's rows, which keys its random numbers
  std::vector<TokenId> ids;
  bool is_chat = false;
  bool has_answer = false;        ///< the row has targets, so it has a loss too
  Json input;                     ///< the text, the messages or the ids
  Json columns = Json::object();  ///< the row's own, with its answer as "reference"
  Json template_variables;        ///< the row's own
};

/// Converts text, chats and rows to prompts, with the tokens that training would give them. A bad
/// value is an InputError that names the field.
class PromptEncoder {
 public:
  PromptEncoder(const ModelText& text, const Settings& settings, const Architecture& model);

  /// What affects the prompts of rows, besides the `ModelText`.
  Json fingerprint() const;

  /// `is_chat` is the default of `apply_chat_template`.
  Prompt from_text(const std::string& text, bool is_chat) const;
  Prompt from_chat(Chat chat) const;

  /// A last assistant turn, a completion, an output, or the last targets of token ids are left out.
  /// `is_table` is as in `RowShape`.
  Prompt from_row(Json row, bool is_table) const;

  /// Nothing if the row is no prompt at all.
  std::optional<bool> has_answer(const Json& row, bool is_table) const;

  /// Throws an InputError unless the model can add a token to the prompt.
  void check_length(const Prompt& prompt, std::string_view remedy) const;

 private:
  RowShape shape_of(const Json& row, bool is_table) const;

  /// These also set `reference`.
  Prompt without_answer(const Json& row, const RowShape& shape, Json& reference) const;
  Prompt from_turns(Json messages, const Json& row, const RowShape& shape, Json& reference) const;
  Prompt from_ids(const Json& row, const RowShape& shape, Json& reference) const;

  Prompt from_plain_text(const std::string& text) const;

  const ModelText& text_;
  const Settings& settings_;
  int64_t vocabulary_;
  int64_t context_length_;
  Mapping columns_;
  std::string reference_column_;
};

}  // namespace weft
