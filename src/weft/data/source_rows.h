#pragma once

#include "weft/data/sources/data_source.h"
#include "weft/settings/source_options.h"

namespace weft {

/// Makes the source's files give only the rows that the options select, changed as they say.
void apply_options(const SourceOptions& options, DataSource& source);

}  // namespace weft
