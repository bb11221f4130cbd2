#pragma once

#include <string_view>

namespace weft {

/// Opens /dev/null on any of descriptors 0 to 2 that is closed, so that no file gets its number.
void occupy_standard_descriptors();

/// Blocks for at most a second, so that a stalled reader delays neither training nor a checkpoint.
/// Unwritten text is buffered for later calls, up to a megabyte; further messages are dropped.
void write_to_standard_error(std::string_view text);

/// Waits until all buffered text is written. After a stop signal, it gives up on a stalled reader.
void flush_standard_error();

}  // namespace weft
