#include <cstring>
#include <iostream>
#include <list>
#include <thread>

#define USE_C10D_GLOO
#include <torch/csrc/distributed/c10d/HashStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include "weft/base/error.h"
#include "weft/launch/process_group.h"

namespace weft {
namespace {

using namespace std::chrono_literals;
using Gloo = c10d::ProcessGroupGloo;

/// Disables Gloo's timeout. The watchdog has its own, and can tell a slow rank from a stuck one.
constexpr auto never = 20 * 24h;

constexpr int tags = 1 << 30;

/// A broken connection usually means that another rank has failed. That rank's error is the useful
/// one, so the watchdog gets time to print it and end this process first.
[[noreturn]] void report_broken_connection(const ProcessGroup& process_group,
                                           std::optional<int> peer, const std::exception& error) {
  process_group.wait_for(peer, [] { std::this_thread::sleep_for(5s); });
  const std::string_view reason = error.what();
  fail(
      "the connection to {} failed: {}\nCheck the network between the hosts; GLOO_SOCKET_IFNAME "
      "picks "
      "the interface.",
      peer ? process_group.name_of(*peer) : "the other ranks", reason.substr(0, reason.find('\n')));
}

/// Lets Gloo exchange addresses through the process group's key-value store.
class GlooStore final : public c10d::HashStore {
 public:
  GlooStore(const ProcessGroup& process_group, std::string prefix)
      : process_group_(process_group), prefix_(std::move(prefix)) {}

  using Keys = std::vector<std::string>;

  void set(const std::string& key, const std::vector<uint8_t>& value) override {
    process_group_.post(prefix_ + key, {value.begin(), value.end()});
  }
  std::vector<uint8_t> get(const std::string& key) override {
    const std::string value = process_group_.await(prefix_ + key);
    return {value.begin(), value.end()};
  }
  void wait(const Keys& keys) override {
    for (const std::string& key : keys) get(key);
  }
  void wait(const Keys& keys, const std::chrono::milliseconds& /*timeout*/) override { wait(keys); }
  bool hasExtendedApi() const override { return false; }

 private:
  const ProcessGroup& process_group_;
  std::string prefix_;
};

/// By default, Gloo would bind to whatever the host's name resolves to.
std::shared_ptr<gloo::transport::Device> device_for(const ProcessGroup& process_group) {
  const char* interfaces = std::getenv("GLOO_SOCKET_IFNAME");
  if (interfaces == nullptr || *interfaces == 0 || process_group.placement().processes == 1) {
    return Gloo::createDeviceForHostname(process_group.address());
  }
  const std::string first(interfaces, std::strcspn(interfaces, ","));
  try {
    return Gloo::createDeviceForInterface(first);
  } catch (const std::exception&) {
    reject("GLOO_SOCKET_IFNAME names {}, which has no address here. Correct or unset it.", first);
  }
}

class GlooCommunicator final : public Communicator {
 public:
  GlooCommunicator(const ProcessGroup& process_group, const std::string& name)
      : process_group_(process_group),
        sent_(process_group.size()),
        received_(process_group.size()) {
    const auto options = Gloo::Options::create(never);
    options->devices.push_back(device_for(process_group));
    options->threads = 1;  // they serve Gloo's own collectives, which are not used
    const auto store = c10::make_intrusive<GlooStore>(process_group, fmt::format("link/{}/", name));
    // libtorch 2.10 would print each rank's peers to standard output, which is for results.
    std::cout.setstate(std::ios::failbit);
    guarded({}, [&] {
      backend_ =
          c10::make_intrusive<Gloo>(store, process_group.rank(), process_group.size(), options);
    });
    std::cout.clear();
  }

  Pending<void> exchange(const Messages& outgoing, const Messages& incoming) override {
    const auto works = in_flight_.emplace(in_flight_.end());
    for (const Message& message : incoming) {
      works->push_back(begin(message, &c10d::Backend::recv, received_));
    }
    for (const Message& message : outgoing) {
      works->push_back(begin(message, &c10d::Backend::send, sent_));
    }
    return [this, works] {
      for (const Work& each : *works) guarded(each.peer, [&] { each.work->wait(); });
      in_flight_.erase(works);
    };
  }

 private:
  struct Work {
    int peer;
    c10::intrusive_ptr<c10d::Work> work;
  };

  /// The tag that matches a send with its receive is the number of messages so far.
  Work begin(const Message& message, decltype(&c10d::Backend::send) operation,
             std::vector<int>& counts) {
    const int tag = counts[message.peer] = (counts[message.peer] + 1) % tags;
    Tensors tensors{message.tensor};
    Work begun{message.peer};
    guarded(message.peer,
            [&] { begun.work = std::invoke(operation, *backend_, tensors, message.peer, tag); });
    return begun;
  }

  void guarded(std::optional<int> peer, const std::function<void()>& call) const {
    try {
      process_group_.wait_for(peer, call);
    } catch (const std::exception& error) {
      report_broken_connection(process_group_, peer, error);
    }
  }

  const ProcessGroup& process_group_;
  c10::intrusive_ptr<c10d::Backend> backend_;
  std::vector<int> sent_;
  std::vector<int> received_;
  /// Gloo's thread uses the tensors until they have been waited for, even if their owner unwinds.
  std::list<std::vector<Work>> in_flight_;
};

}  // namespace

std::unique_ptr<Communicator> connect_gloo(ProcessGroup& process_group, const std::string& name) {
  return std::make_unique<GlooCommunicator>(process_group, name);
}

}  // namespace weft
