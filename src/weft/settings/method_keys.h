#pragma once

#include "weft/settings/reading.h"

namespace weft {

/// Settles what the settings alone say about the training method.
void combine_method_keys(Reading& reading, Command command);

/// Refuses a setting that only other methods than this one use.
void refuse_keys_of_other_methods(const Settings& settings, std::string_view method,
                                  Command command);

/// Fills in the sampling defaults of a method that trains on samples, and checks its batch size.
void settle_sampling(Settings& settings);

}  // namespace weft
