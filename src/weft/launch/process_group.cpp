#include "weft/launch/process_group.h"

#include <numeric>

#include <fmt/ranges.h>

#include "weft/base/error.h"
#include "weft/base/host.h"
#include "weft/base/log.h"
#include "weft/kernels/cuda/gpu.h"
#include "weft/kernels/failure.h"
#include "weft/launch/connection_check.h"
#include "weft/launch/watchdog.h"

namespace weft {
namespace {

using namespace std::chrono_literals;

// The `timeout` of a process that could not read its settings. It is shorter for a command typed by
// hand, so that the user sees the error quickly.
constexpr double timeout_under_a_launcher = 20;
constexpr double timeout_by_hand = 4;

void wait_for_all(const Placement& placement, Watchdog& watchdog) {
  const bool by_hand = placement.launcher == Launcher::user;
  if (placement.rank() > 0 && !by_hand) log::silence();
  log::Activity activity(fmt::format("starting {} processes", placement.ranks()));
  std::string shown;
  while (!watchdog.store().find(Watchdog::hosts_key, 200ms)) {
    const std::string missing = watchdog.store().find(Watchdog::missing_key).value_or("");
    if (missing == shown || missing.empty()) continue;
    if (shown.empty() && by_hand) log::info("Waiting for {}.", missing);
    activity.update("waiting for " + missing);
    shown = missing;
  }
  if (placement.rank() > 0) log::silence();
}

Failure failure_of(const std::exception& error) {
  return {explain_failure(error), exit_status(error)};
}

}  // namespace

ProcessGroup::ProcessGroup(Placement placement, Watchdog& watchdog)
    : placement_(std::move(placement)), watchdog_(&watchdog), hosts_(watchdog.hosts()) {}

std::string ProcessGroup::name_of(int rank) const {
  return name_rank(rank, hosts_.empty() ? host_name() : hosts_[rank]);
}

std::string ProcessGroup::address() const {
  // A rank connected over loopback is on rank 0's host, which others may know by another address.
  const Endpoint own{watchdog_->local_address()};
  return is_first() || own.is_loopback() ? await(Watchdog::address_key) : own.host;
}

void ProcessGroup::post(const std::string& key, const std::string& value) const {
  watchdog_->post(key, value);
}

std::string ProcessGroup::await(const std::string& key, std::optional<int> from) const {
  std::optional<std::string> value = watchdog_->store().find(key);
  if (value) return *value;
  const log::Activity activity("waiting for " + (from ? name_of(*from) : "the other ranks"));
  wait_for(from, [&] { value = watchdog_->store().await(key); });
  return *value;
}

std::vector<std::string> ProcessGroup::gather(const std::string& key,
                                              const std::string& value) const {
  if (size() == 1) return {value};
  post(fmt::format("{}/{}", key, rank()), value);
  std::vector<std::string> values(size());
  for (int from = 0; from < size(); ++from) {
    values[from] = await(fmt::format("{}/{}", key, from), from);
  }
  return values;
}

Communicator* ProcessGroup::communicator(const std::string& name) {
  if (size() == 1) return nullptr;
  std::unique_ptr<Communicator>& communicator = communicators_[name];
  if (!communicator) communicator = connect_gloo(*this, name);
  return communicator.get();
}

void ProcessGroup::connect_gpus(const std::string& name, const Communicator::Group& group) {
  Gpu& gpu = *own_gpu();
  std::shared_ptr<GpuCommunicator>& known = gpu_communicators_[name];
  if (known && known->has_group(group, gpu.device())) return;
  const log::Activity activity("connecting the GPUs");
  const std::string topic = fmt::format("communicator/{}/{}", name, fmt::join(group, ","));
  if (rank() == group.front()) post(topic, gpu.new_transport_key());
  const std::string key = await(topic, group.front());
  const auto own = static_cast<int>(std::ranges::find(group, rank()) - group.begin());
  wait_for({}, [&] {
    const BusyWait wait;
    std::unique_ptr<GpuTransport> transport = gpu.connect(key, own, static_cast<int>(group.size()));
    // NCCL allocates its buffers on first use, which must happen before tensors take the memory.
    if (known) {
      known->add_group(group, std::move(transport));
    } else {
      known =
          std::make_shared<GpuCommunicator>(gpu, group, std::move(transport), *communicator(name));
      watchdog_->watch(known->watch());
      greet(*this, *known, {group.front(), group.back() + 1});
    }
    check_collectives(*known, group, own);
  });
}

Communicator* ProcessGroup::gpu_communicator(const std::string& name, int ranks,
                                             const std::vector<Communicator::Group>& groups) {
  Communicator* for_hosts = communicator(name);
  if (for_hosts == nullptr || own_gpu() == nullptr) return for_hosts;
  configure_nccl(/*is_one_host=*/placement_.processes == 1);
  Communicator::Group all(ranks);
  std::iota(all.begin(), all.end(), rank() - rank() % ranks);
  connect_gpus(name, all);
  for (const Communicator::Group& group : groups) {
    if (group.size() > 1) connect_gpus(name, group);
  }
  return gpu_communicators_.at(name).get();
}

void ProcessGroup::wait_for(std::optional<int> rank, const std::function<void()>& wait) const {
  const int before = watchdog_->set_awaited(rank.value_or(Watchdog::anybody));
  wait();
  watchdog_->set_awaited(before);
}

void run_on_all_ranks(const Launch& launch, const std::function<void(ProcessGroup&)>& body) {
  const Placement& placement = launch.placement;
  if (placement.ranks() == 1) {
    ProcessGroup alone(placement);
    body(alone);
    return;
  }
  if (placement.local_rank > 0) log::silence();
  allow_many_sockets();
  const auto watchdog = placement.rank() == 0 ? make_coordinator(launch) : make_member(launch);
  watchdog->start();
  wait_for_all(placement, *watchdog);
  // Declared outside the try block: Gloo's destructor would wait for transfers that never end.
  ProcessGroup process_group(placement, *watchdog);
  try {
    body(process_group);
    // Another rank may still need what this one's GPU has yet to send.
    if (own_gpu() != nullptr) wait_for_device(own_gpu()->device());
  } catch (const std::exception& error) {
    Failure failure = failure_of(error);
    if (!process_group.is_first())
      failure.message.insert(0, process_group.name_of(process_group.rank()) + ": ");
    watchdog->abandon(failure);
  }
  watchdog->finish();
}

void fail_on_all_ranks(const LaunchSettings& settings, const std::string& command,
                       const std::exception& error) {
  std::unique_ptr<Watchdog> watchdog;
  try {
    const Placement placement = find_placement(settings);
    const bool by_hand = placement.launcher == Launcher::user;
    const Launch launch{placement, by_hand ? timeout_by_hand : timeout_under_a_launcher, command};
    if (placement.processes == 1) return;
    watchdog =
        placement.process == 0 ? make_coordinator(launch) : make_member(launch, failure_of(error));
  } catch (const std::exception&) {
    return;
  }
  watchdog->abandon(failure_of(error));
}

}  // namespace weft
