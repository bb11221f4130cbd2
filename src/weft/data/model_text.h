#pragma once

#include <mutex>
#include <optional>

#include "weft/base/error.h"
#include "weft/chat/chat_template.h"
#include "weft/settings/settings.h"
#include "weft/tokenizer/tokenizer.h"

namespace weft {

/// The tokenizer or template is missing or wrong. That is no row's fault, so no row is skipped.
class TextSetupError : public InputError {
 public:
  using InputError::InputError;
};

/// A model's tokenizer and chat template. Each is read when it is first needed, since rows of
/// tokens need neither. Any thread may use it.
class ModelText {
 public:
  struct Source {
    std::string name;  ///< as the user gave it
    Path folder;
    std::string template_name;         ///< empty for the folder's own template
    std::string template_source;       ///< of the one that is named
    std::vector<int64_t> end_tokens;   ///< the config's, for a tokenizer that names none
    std::vector<int64_t> stop_tokens;  ///< the generation config's
    Names new_tokens;
    Names new_special_tokens;
    std::string eos_token;    ///< in place of the tokenizer's, unless it is empty
    Json template_variables;  ///< `chat_template_kwargs`
    std::string time;         ///< for the template, in ISO 8601's form; empty for the clock's
  };

  explicit ModelText(Source source) : source_(std::move(source)) {}

  const Source& source() const { return source_; }

  /// With the source's new tokens.
  const Tokenizer& tokenizer() const;
  bool has_tokenizer() const;
  /// Those of them that it lacked.
  Names added_tokens() const;

  /// The files that an output carries, by their paths in its folder.
  std::map<Path, std::string> files() const;

  /// Changes with all that decides the tokens, but for the time. Parses nothing.
  std::string fingerprint() const;

  const ChatTemplate& chat_template() const;
  bool has_chat_template() const;

  /// The token that ends a text, if the model has one.
  std::optional<TokenId> end_of_text() const;

  /// The token with which an answer ends, if the model has one.
  std::optional<TokenId> end_of_turn() const;
  /// That, and the one with which tool calls end if it is another.
  std::vector<TokenId> end_tokens() const;

 private:
  /// Keeps a failure too, or every row would load the file again.
  template <typename Value>
  struct Lazy {
    std::once_flag once;
    std::optional<Value> value;
    std::string error;

    template <typename Load>
    const std::optional<Value>& get(const Load& load);
  };

  const Tokenizer& original_tokenizer() const;
  const std::optional<ChatTemplate>& load_template() const;
  std::map<Path, std::string> original_files() const;
  bool changes_tokenizer() const;
  /// The source of the template that the settings name.
  std::string named_template() const;

  Source source_;
  mutable Lazy<Tokenizer> original_;
  mutable Lazy<Tokenizer> tokenizer_;
  mutable Lazy<ChatTemplate> template_;
};

/// Such as 2025-07-26 or 2025-07-26T09:30:00; nothing for other text.
std::optional<std::tm> parse_time(const std::string& text);

}  // namespace weft
