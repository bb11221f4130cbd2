#pragma once

#include "weft/base/files.h"

namespace weft {

/// The token that `hf auth login` has left in `file`; empty if that cannot be read.
std::string read_hub_token(const Path& file);

/// Like `read_hub_token`, but first has huggingface_hub renew an OAuth token that expires within a
/// day. Without Python or that package, the token is not renewed.
std::string renewed_hub_token(const Path& file);

}  // namespace weft
