#pragma once

#include "weft/export/gguf/gguf_file.h"

namespace weft::gguf {

/// Gives each tensor the type that llama-quantize gives it under that `quantization`, and notes the
/// format in the metadata. Returns how many matrices got more bits because their rows do not divide
/// into the format's blocks.
int64_t choose_tensor_types(Contents& contents, std::string_view quantization);

}  // namespace weft::gguf
