#pragma once

#include <string>
#include <vector>

// What PyTorch/XLA says of the machines. The first call of any of these loads it.

namespace weft::xla {

struct Workers {
  int index = 0;
  std::vector<std::string> addresses;  ///< empty or one, where this host is alone
  std::string slice;                   ///< such as "v3-8"; empty for the stand-in
};

/// The hosts of the pod. It claims no device.
const Workers& workers();

struct Devices {
  std::string version;  ///< of PyTorch/XLA
  std::string kind;     ///< such as "v3-8", or "CPU" for the stand-in
  bool is_real;
  int count;             ///< on all hosts
  std::vector<int> own;  ///< this host's
  std::string cache;     ///< the folder of compiled programs; empty if it cannot be written
};

/// The first call claims this host's devices, and waits for the other hosts to do so.
const Devices& devices();

}  // namespace weft::xla
