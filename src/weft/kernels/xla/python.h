#pragma once

#include <array>
#include <csignal>

namespace weft::xla {

/// Where a build for TPUs finds its Python. CMake writes the values; other builds have "".
struct PythonPaths {
  const char* prefix;
  const char* library;
  const char* host;  ///< python/weft/xla/host.py
};
extern const PythonPaths python_paths;

/// The first call starts an embedded Python and runs host.py in it. That Python is never shut down.
void start_python();

/// Python and libtpu install handlers for the signals that stop a run. This guard restores ours.
class KeptSignals {
 public:
  KeptSignals();
  ~KeptSignals();
  KeptSignals(const KeptSignals&) = delete;
  KeptSignals& operator=(const KeptSignals&) = delete;

 private:
  static constexpr std::array signals{SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGPIPE};
  std::array<struct sigaction, signals.size()> actions_{};
};

}  // namespace weft::xla
