#pragma once

#include "weft/kernels/kernels.h"

// Handling of the attention and output-head options, shared by all kernel implementations.

namespace weft {

/// Both throw if an option is out of its range.
void check_options(const AttentionMask& mask);
void check_options(const HeadInput& head);

/// Checks the options, and splits the tokens into chunks of nearly equal size. A short last chunk
/// would still cost a whole pass over the weight.
std::vector<Range> chunks_of(const HeadInput& head);

/// The probability that label smoothing gives to each entry of the full vocabulary.
double smoothing_per_class(const HeadInput& head);

}  // namespace weft
