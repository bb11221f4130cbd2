#pragma once

#include "weft/export/gguf/tokenizer_conversion.h"

namespace weft::gguf {

/// Ollama's Modelfile for the GGUF called `file_name`, with the chat template in Go's syntax.
/// `parameters` are by Ollama's names. Adds to the tokenizer's notes what Ollama cannot have.
std::string modelfile_text(const std::string& file_name, const ModelText& text,
                           const Json& parameters, ConvertedTokenizer& tokenizer);

/// `Modelfile` beside the GGUF, or NAME.Modelfile if that is for another model.
Path modelfile_path(const Path& gguf);

}  // namespace weft::gguf
