#pragma once

#include <span>
#include <string>

namespace weft {

/// Whether a model's files, given by name, include weights. Weights that weft cannot read are an
/// InputError that starts with `model` and says how to convert them.
bool has_readable_weights(const std::string& model, std::span<const std::string> files);

}  // namespace weft
