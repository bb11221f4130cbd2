#pragma once

#include "weft/export/gguf/converter.h"
#include "weft/job/model_input.h"

namespace weft::gguf {

/// Holds the model card, for `weft push`.
inline constexpr const char* card_key = "weft.model_card";

struct Export {
  Contents contents;
  std::string modelfile;
  Names notes;  ///< for the user
};

/// All that an export to `file` will write. Calls `read` only when the tensors are written, so a
/// model that llama.cpp cannot run is refused before its weights are downloaded. `merged` is the
/// model's architecture without an adapter.
Export plan_export(const ModelInput& model, const Architecture& merged, const ReadWeight& read,
                   const Path& file, std::string_view quantization);

}  // namespace weft::gguf
