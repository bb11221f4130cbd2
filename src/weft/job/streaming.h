#pragma once

#include <functional>

#include "weft/job/data_input.h"
#include "weft/job/run_state.h"

// `dataset_streaming`: a run of `max_steps` reads only the start of its data.

namespace weft {

/// Reads the training data. `read(n)` returns the examples from at most n source rows. With
/// streaming, it is called with a growing n until the examples fill every step or the sources end.
Split read_training_rows(const Settings& settings,
                         const std::function<Split(std::optional<int64_t>)>& read);

/// With streaming, the checksum covers only the examples, not the rest of their token file.
DataIdentity identify_training_data(const DataSettings& settings, const Examples& examples);

/// Extending a streamed run gives it more examples. If they begin with the examples of `saved`,
/// returns the state as if the run had always had them. Otherwise returns `saved` unchanged.
RunState with_longer_stream(RunState saved, const DataSettings& settings, const Examples& examples);

}  // namespace weft
