#pragma once

#include "weft/data/examples.h"

namespace weft {

/// The names of a new classifier's outputs: the examples' labels, sorted. Labels that are numbers,
/// and not all whole, give one output, which predicts the number.
Names find_classes(const Examples& examples);

/// What the classifier should give each example: its class's id, or its number. A label that is not
/// one of `classes` is an InputError.
std::vector<float> class_targets(const Examples& examples, const Names& classes);

}  // namespace weft
