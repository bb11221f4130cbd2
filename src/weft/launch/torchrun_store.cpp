#include "weft/launch/torchrun_store.h"

#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "weft/base/error.h"

namespace weft {
namespace {

c10::intrusive_ptr<c10d::Store> connect_to_store(const Placement& placement) {
  // c10d would retry for minutes, and log each attempt.
  Socket::connect(placement.coordinator);
  c10d::TCPStoreOptions options;
  options.port = placement.coordinator.port;
  options.waitWorkers = false;
  options.timeout = std::chrono::seconds(30);
  return c10::make_intrusive<c10d::TCPStore>(placement.coordinator.host, options);
}

std::string key_of(const Placement& placement) { return "weft/" + placement.job; }

}  // namespace

void leave_port_with_torchrun(const Placement& placement, int port) {
  try {
    connect_to_store(placement)->set(key_of(placement), std::to_string(port));
  } catch (const std::exception& error) {
    const std::string_view reason = error.what();
    fail("cannot reach torchrun at {}: {}.\nCheck MASTER_ADDR and MASTER_PORT.",
         placement.coordinator.to_string(), reason.substr(0, reason.find('\n')));
  }
}

int port_left_with_torchrun(const Placement& placement) {
  static const auto store = connect_to_store(placement);
  if (!store->check({key_of(placement)})) fail("it has not told torchrun its port");
  return std::stoi(store->get_to_str(key_of(placement)));
}

}  // namespace weft
