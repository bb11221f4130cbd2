#pragma once

#include "weft/job/model_input.h"

namespace weft::gguf {

struct ConvertedTokenizer {
  Json metadata = Json::object();
  Names notes;  ///< for the user: texts that llama.cpp splits differently
  /// llama.cpp strips the white space after added tokens if, and only if, the model's name has
  /// "phi3" or "phi-3" in it.
  bool needs_phi3_name = false;
  std::string added_bos;  ///< the token that llama.cpp puts before every text, if any
  Names stop_tokens;
};

/// The vocabulary, with an entry for each row of the embedding, and how to split text with it.
/// Throws an InputError if llama.cpp would split ordinary text differently.
ConvertedTokenizer convert_tokenizer(const ModelInput& model);

/// Adds the chat template, the BOS token and the stop tokens.
void add_chat_fields(const ModelInput& model, ConvertedTokenizer& converted);

/// A short chat as the template renders it; empty without a template.
std::string sample_prompt(const ModelText& text);

}  // namespace weft::gguf
