#pragma once

#include <optional>

#include "weft/base/json.h"
#include "weft/model/architecture.h"
#include "weft/weights/easy_file.h"

namespace weft {

/// The file's arrays under their Hugging Face names, shapes and order of rows. One that the model
/// has no name for keeps its path. Unless `interleaved_rotary` says otherwise, the rotary halves
/// count as interleaved if the file has Llama's names of 2023.
std::vector<FileTensor> as_hugging_face(const EasyFile& file, const Architecture& model,
                                        std::optional<bool> interleaved_rotary);

/// Says what is assumed about the file, and what is left unused. Refuses a file that contradicts
/// `config`, except in the `edited` fields, which the user has set.
void check_easy_file(const Path& path, const Architecture& model, const Json& config,
                     const Json& edited, std::optional<bool> interleaved_rotary);

}  // namespace weft
