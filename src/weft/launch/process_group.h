#pragma once

#include <functional>
#include <map>
#include <memory>

#include "weft/launch/workers.h"
#include "weft/mesh/communicator.h"

namespace weft {

class GpuCommunicator;
class Watchdog;

/// The ranks of a job after the rendezvous: their hosts, a key-value store for small values, and
/// the communicators for tensors. A rank that fails, dies or stalls ends all ranks, so no call here
/// waits forever.
class ProcessGroup {
 public:
  /// A group of just this process, on the kind of device that `wanted` names.
  explicit ProcessGroup(const Placement& wanted = {})
      : placement_{.on_gpus = wanted.on_gpus, .on_tpus = wanted.on_tpus} {}
  ProcessGroup(Placement placement, Watchdog& watchdog);

  const Placement& placement() const { return placement_; }
  int rank() const { return placement_.rank(); }
  int size() const { return placement_.ranks(); }
  bool is_first() const { return rank() == 0; }

  /// Such as "rank 2 on node7".
  std::string name_of(int rank) const;
  const std::vector<std::string>& hosts() const { return hosts_; }

  /// The address at which the other ranks reach this one.
  std::string address() const;

  /// The key-value store that all ranks can read. `post` and `await` need more than one rank.
  void post(const std::string& key, const std::string& value) const;
  std::string await(const std::string& key, std::optional<int> from = {}) const;

  /// Collective. Returns every rank's value. A key may be used only once.
  std::vector<std::string> gather(const std::string& key, const std::string& value) const;

  /// The Gloo communicator with this name; null for a single rank. The first call for each name is
  /// collective.
  Communicator* communicator(const std::string& name);

  /// Collective. Like `communicator`, but it also carries GPU tensors within each set of `ranks`
  /// consecutive ranks. It has NCCL's collectives for that set, and for each of `groups`. Only the
  /// main thread may send GPU tensors.
  Communicator* gpu_communicator(const std::string& name, int ranks,
                                 const std::vector<Communicator::Group>& groups = {});

  /// Runs `wait`, which blocks on other ranks, so that the watchdog does not count it as a stall of
  /// this rank.
  void wait_for(std::optional<int> rank, const std::function<void()>& wait) const;

 private:
  /// Collective among the group. Connects it, as a part of the GPU communicator `name`.
  void connect_gpus(const std::string& name, const Communicator::Group& group);

  Placement placement_;
  Watchdog* watchdog_ = nullptr;
  std::vector<std::string> hosts_;
  std::map<std::string, std::unique_ptr<Communicator>> communicators_;
  std::map<std::string, std::shared_ptr<GpuCommunicator>> gpu_communicators_;
};

/// Connects all ranks through Gloo. `name` distinguishes a job's communicators.
std::unique_ptr<Communicator> connect_gloo(ProcessGroup& process_group, const std::string& name);

/// Starts this process's workers, waits for all ranks, runs `body`, and returns when all ranks are
/// done. If one of several ranks fails, rank 0 prints the error and all exit through
/// std::quick_exit.
void run_on_all_ranks(const Launch& launch, const std::function<void(ProcessGroup&)>& body);

/// For an error raised before the launch. Ends the whole job with one message. Returns if this
/// process is alone or cannot reach the others.
void fail_on_all_ranks(const LaunchSettings& settings, const std::string& command,
                       const std::exception& error);

}  // namespace weft
