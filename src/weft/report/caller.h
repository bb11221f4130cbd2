#pragma once

#include "weft/base/json.h"

/// Whether the Python API started this program. It passes a socket in $WEFT_CALLER, and answers
/// each JSON line with another.
namespace weft::caller {

bool exists();

/// Waits for the reply, which has an "error" if the caller is gone.
Json ask(const Json& request);

/// Sends an event and waits for the reply, so that a callback stops the run at the step it saw.
void tell(const Json& event);

/// Whether the caller's callback has raised an exception, or the caller is gone.
bool has_failed();

/// Whether the caller has asked to stop, or has failed.
bool wants_a_stop();

}  // namespace weft::caller
