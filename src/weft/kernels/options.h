#pragma once

#include "weft/kernels/kernels.h"

// What the options of attention and of the head mean to every implementation.

namespace weft {

/// Both throw if an option is out of its range.
void check_options(const AttentionMask& mask);
void check_options(const HeadInput& head);

/// Checks the options, and cuts the tokens into chunks of even sizes: a short last one would cost a
/// whole pass over the weight.
std::vector<Range> chunks_of(const HeadInput& head);

/// The probability that label smoothing hands to each word of the whole vocabulary.
double smoothing_per_class(const HeadInput& head);

}  // namespace weft
