#pragma once

#include <mutex>
#include <optional>

#include "weft/base/error.h"
#include "weft/chat/chat_template.h"
#include "weft/settings/settings.h"
#include "weft/tokenizer/tokenizer.h"

namespace weft {

/// The tokenizer or chat template is missing or invalid. No row is at fault, so this error is fatal
/// even when bad rows are skipped.
class TextSetupError : public InputError {
 public:
  using InputError::InputError;
};

/// A model's tokenizer and chat template. Each is loaded on first use, since pre-tokenized rows
/// need neither. Thread-safe.
class ModelText {
 public:
  struct Source {
    std::string name;  ///< as the user gave it
    Path folder;
    std::string template_name;    ///< empty for the folder's own template
    std::string template_source;  ///< the Jinja source of `template_name`
    bool is_template_built_in = false;
    std::vector<int64_t> end_tokens;   ///< from the config, if the tokenizer has no EOS token
    std::vector<int64_t> stop_tokens;  ///< from the generation config
    Names new_tokens;
    Names new_special_tokens;
    std::string eos_token;    ///< overrides the tokenizer's, unless empty
    Json template_variables;  ///< `chat_template_kwargs`
    std::string time;         ///< for the template, in ISO 8601; empty for the current time
    Json tools;               ///< the schemas of the `tools` setting, for prompts; null without it
    bool has_towers = false;  ///< for images or audio, which its users' rows may then refer to
  };

  explicit ModelText(Source source) : source_(std::move(source)) {}

  const Source& source() const { return source_; }

  /// Includes the source's new tokens.
  const Tokenizer& tokenizer() const;
  bool has_tokenizer() const;
  /// The new tokens that the original tokenizer lacked.
  Names added_tokens() const;

  /// The tokenizer and template files to save with a model, by relative path.
  std::map<Path, std::string> files() const;

  /// A hash of everything here that affects tokenization, except the time. Parses no file.
  std::string fingerprint() const;

  const ChatTemplate& chat_template() const;
  bool has_chat_template() const;

  /// The token that ends a text, if the model has one.
  std::optional<TokenId> end_of_text() const;

  /// The token that ends an assistant turn, if the model has one.
  std::optional<TokenId> end_of_turn() const;
  /// The end-of-turn token, and the token that ends tool calls if that differs.
  std::vector<TokenId> end_tokens() const;

 private:
  /// Also caches a failure. Otherwise every row would try to load the file again.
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

/// Parses a time such as 2025-07-26 or 2025-07-26T09:30:00. Returns nullopt for other text.
std::optional<std::tm> parse_time(const std::string& text);

}  // namespace weft
