#pragma once

namespace weft {

/// The version and a checksum of the source, such as "0.1.0+3f9a01bc". Ranks must agree on it,
/// since two commits with the same version may use different message formats.
const char* full_version();

}  // namespace weft
