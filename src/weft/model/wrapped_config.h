#pragma once

#include "weft/base/json.h"

// A checkpoint with towers for images or audio keeps its text model's fields in "text_config". For
// any other config, the text part is the config itself.

namespace weft {

Json text_part(const Json& config);

/// The text part, with the outer config's special tokens, dtype and tying where it has them.
Json text_fields(const Json& config);

/// Replaces the text part. Outer fields that repeat a changed one change with it.
Json with_text_part(Json config, Json text);

/// Sets fields where transformers reads them. Gemma 4's per-layer table grows with the vocabulary.
Json with_text_fields(Json config, const Json& fields);

}  // namespace weft
