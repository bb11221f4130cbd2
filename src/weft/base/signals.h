#pragma once

namespace weft {

enum class Reply { none, printed };

/// After this call, SIGINT, SIGTERM, SIGUSR1, SIGHUP and SIGPIPE only request a stop, and a second
/// Ctrl-C exits through std::quick_exit. Signals that were ignored at start-up, as under nohup,
/// stay ignored.
void note_stop_signals(Reply reply);

/// The first stop signal received, or 0.
int stop_signal();

}  // namespace weft
