#pragma once

#include <string>
#include <vector>

// Hosts and devices, as PyTorch/XLA reports them. The first call of either function loads it.

namespace weft::xla {

struct Workers {
  int index = 0;
  std::vector<std::string> addresses;  ///< at most one entry if there is a single host
  std::string slice;                   ///< such as "v3-8"; empty when CPUs stand in for a TPU
};

/// The hosts of the pod. Does not claim any device.
const Workers& workers();

struct Devices {
  std::string version;  ///< of PyTorch/XLA
  std::string kind;     ///< such as "v3-8", or "CPU" when CPUs stand in for a TPU
  bool is_real;
  int count;             ///< on all hosts
  std::vector<int> own;  ///< this host's
  std::string cache;     ///< the folder of compiled programs; empty if it cannot be written
};

/// The first call claims this host's devices, and waits for the other hosts to do so.
const Devices& devices();

}  // namespace weft::xla
