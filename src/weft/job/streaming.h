#pragma once

#include <functional>

#include "weft/job/data_input.h"
#include "weft/job/run_state.h"

// `dataset_streaming`: a run of `max_steps` reads only the start of its data.

namespace weft {

/// The data to train on. `read` gives the examples of at most so many rows of the sources. With
/// streaming it is asked for more until they fill every update, or the sources end.
Split read_training_rows(const Settings& settings,
                         const std::function<Split(std::optional<int64_t>)>& read);

/// With streaming, the checksum is of the examples alone, whatever else their token file holds.
DataIdentity identify_training_data(const Settings& settings, const Examples& examples);

/// A streamed run that is extended has more examples than it had. If they start with those of
/// `saved`, this gives its state as if it had had them all along, and otherwise `saved` as it is.
RunState with_longer_stream(RunState saved, const Settings& settings, const Examples& examples);

}  // namespace weft
