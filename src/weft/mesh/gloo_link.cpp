#include <thread>

#define USE_C10D_GLOO
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "weft/base/error.h"
#include "weft/mesh/link.h"

namespace weft {
namespace {

using namespace std::chrono_literals;

constexpr const char* loopback = "127.0.0.1";
constexpr auto longest_wait = 30min;

/// A broken link is as a rule the echo of another rank's end. That rank's message is the useful
/// one, so the watchdog gets time to print it and end this process first.
[[noreturn]] void report_broken_link(const std::exception& error) {
  std::this_thread::sleep_for(5s);
  const std::string_view reason = error.what();
  fail("the link between the ranks failed: {}", reason.substr(0, reason.find('\n')));
}

class GlooLink final : public Link {
 public:
  explicit GlooLink(const Rendezvous& rendezvous) {
    c10d::TCPStoreOptions store_options;
    store_options.port = rendezvous.port;
    store_options.isServer = rendezvous.rank == 0;
    store_options.timeout = longest_wait;
    // Left to itself, the store binds every interface, and Gloo what the host's name resolves to.
    if (store_options.isServer) store_options.masterListenFd = rendezvous.listener;
    const auto store = c10::make_intrusive<c10d::TCPStore>(loopback, store_options);
    const auto options = c10d::ProcessGroupGloo::Options::create(longest_wait);
    options->devices.push_back(c10d::ProcessGroupGloo::createDeviceForHostname(loopback));
    backend_ = c10::make_intrusive<c10d::ProcessGroupGloo>(store, rendezvous.rank, rendezvous.ranks,
                                                           options);
  }

  Pending<void> all_to_all(Buffer outgoing, Buffer incoming) override {
    const auto work =
        backend_->alltoall_base(incoming.bytes, outgoing.bytes, incoming.sizes, outgoing.sizes);
    return [work] {
      try {
        work->wait();
      } catch (const std::exception& error) {
        report_broken_link(error);
      }
    };
  }

 private:
  c10::intrusive_ptr<c10d::Backend> backend_;
};

}  // namespace

std::unique_ptr<Link> connect_gloo(const Rendezvous& rendezvous) {
  try {
    return std::make_unique<GlooLink>(rendezvous);
  } catch (const std::exception& error) {
    report_broken_link(error);
  }
}

}  // namespace weft
