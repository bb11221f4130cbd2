#pragma once

#include <optional>
#include <string>

#include "weft/tokenizer/tokenizer_folder.h"

namespace weft::tokenizer {

/// A tokenizer.json, or a legacy format converted to one. So all formats share the code that
/// encodes, adds tokens and saves.
struct Source {
  std::string json;
  Path path;  ///< for messages

  /// Set only for the legacy formats. They have no post-processor, so `add_bos_token` and
  /// `add_eos_token` decide. With a tokenizer.json, transformers 5 ignores those two settings.
  std::optional<bool> adds_bos_by_default;
  Roles default_roles;
};

/// tokenizer.model
Source convert_sentencepiece(const TokenizerFolder& folder);

/// vocab.json with merges.txt
Source convert_vocab_and_merges(const TokenizerFolder& folder);

/// Appends valid UTF-8 as a JSON string.
inline void append_quoted(std::string& json, std::string_view text) {
  const auto needs_escape = [](uint8_t byte) { return byte < ' ' || byte == '"' || byte == '\\'; };
  if (std::ranges::any_of(text, needs_escape)) {
    json += Json(text).dump();
  } else {
    json.append(1, '"').append(text).append(1, '"');
  }
}

/// Builds the text of a tokenizer.json. `tables` holds further members of its "model" as JSON text,
/// because they are too large for a `Json`.
inline std::string join_file(const Json& components, const Json& model, std::string_view tables) {
  const auto left_open = [](const Json& object) {
    std::string text = object.dump();
    text.back() = ',';
    return text;
  };
  return left_open(components).append("\"model\":" + left_open(model)).append(tables).append("}}");
}

}  // namespace weft::tokenizer
