#pragma once

#include "weft/model/decoder.h"

namespace weft {

/// Collective. The names of the saved tensors that hold a NaN or an infinity on any rank.
std::vector<std::string> non_finite_tensors(const Decoder& decoder, const Mesh& mesh);

}  // namespace weft
