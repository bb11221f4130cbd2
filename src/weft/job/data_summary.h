#pragma once

#include "weft/job/data_input.h"

namespace weft {

/// The start-up summary's lines on the data, with warnings for rows and targets that were lost.
/// `rows` are the split's examples as they are trained or evaluated on.
void summarize_data(std::string_view label, const Split& split, const Examples& rows,
                    const Settings& settings);

/// Warns where the chat template cannot teach what the chats hold.
void check_template(const Split& split, const ModelText& text);

}  // namespace weft
