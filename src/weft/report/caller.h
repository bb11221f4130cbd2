#pragma once

#include "weft/base/json.h"

/// The Python function that has started this program, if one has. It names a socket in
/// $WEFT_CALLER, and answers each line of JSON with one byte: "+" to go on, "-" to stop, and "!" if
/// its callback has failed.
namespace weft::caller {

bool exists();

/// Waits for the answer, so that a callback stops the run at the very update that it has seen.
void tell(const Json& event);

/// Whether its callback has raised, or it is gone.
bool has_failed();

/// Whether it has asked for that, or has failed.
bool wants_a_stop();

}  // namespace weft::caller
