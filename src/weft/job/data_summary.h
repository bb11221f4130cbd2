#pragma once

#include "weft/job/data_input.h"

namespace weft {

/// Prints the start-up summary's lines on the data, and warns about dropped rows and targets.
/// `rows` are the split's examples after any packing.
void summarize_data(std::string_view label, const Split& split, const Examples& rows,
                    const Settings& settings);

/// Throws an InputError if the data has chats, and no token marks the end of an answer.
void check_template(const Split& split, const ModelText& text);

}  // namespace weft
