#pragma once

#include <optional>

#include "weft/base/json.h"
#include "weft/model/architecture.h"
#include "weft/weights/easy_file.h"

namespace weft {

/// The file's arrays with Hugging Face's names, shapes and row order. An array that matches none of
/// the model's tensors keeps its path as its name. If `interleaved_rotary` is unset, the RoPE
/// halves count as interleaved when the file uses EasyDeL's 2023 names for Llama.
std::vector<FileTensor> as_hugging_face(const EasyFile& file, const Architecture& model,
                                        std::optional<bool> interleaved_rotary);

/// Logs what weft assumes about the file and what it ignores. Rejects a file that contradicts
/// `config`, except in the `edited` fields, which the user has overridden.
void check_easy_file(const Path& path, const Architecture& model, const Json& config,
                     const Json& edited, std::optional<bool> interleaved_rotary);

}  // namespace weft
