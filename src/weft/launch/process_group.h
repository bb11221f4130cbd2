#pragma once

#include <functional>
#include <map>
#include <memory>

#include "weft/launch/workers.h"
#include "weft/mesh/communicator.h"

namespace weft {

class Watchdog;

/// The ranks of a job, once all have arrived: who they are, a board for small facts, and the links
/// for tensors. A rank that fails, dies or stalls ends all of them, so no wait here is for ever.
class ProcessGroup {
 public:
  /// This process alone, on the kind of device that `wanted` names.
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

  /// For all ranks to read. These two need a team of several.
  void post(const std::string& key, const std::string& value) const;
  std::string await(const std::string& key, std::optional<int> from = {}) const;

  /// Every rank's value. Each key serves once.
  std::vector<std::string> gather(const std::string& key, const std::string& value) const;

  /// All ranks must first ask for a name together. Null for a team of one.
  Communicator* communicator(const std::string& name);

  /// That link, which also carries tensors between the claimed GPUs of each `group` of so many
  /// neighbouring ranks. All ranks take part. Only the main thread may send those.
  Communicator* gpu_communicator(const std::string& name, int group);

  /// Runs a wait for other ranks, so that it is not taken for a stall of this one.
  void wait_for(std::optional<int> rank, const std::function<void()>& wait) const;

 private:
  Placement placement_;
  Watchdog* watchdog_ = nullptr;
  std::vector<std::string> hosts_;
  std::map<std::string, std::unique_ptr<Communicator>> communicators_;
  std::map<std::string, std::unique_ptr<Communicator>> gpu_communicators_;
};

/// Connects all ranks through Gloo. `name` tells a job's links apart.
std::unique_ptr<Communicator> connect_gloo(ProcessGroup& process_group, const std::string& name);

/// Starts this process's workers, waits for all ranks, runs `body`, and returns when all have. If
/// one of several ranks fails, the first prints why, and each ends through std::quick_exit.
void run_on_all_ranks(const Launch& launch, const std::function<void(ProcessGroup&)>& body);

/// For an error that came before the launch. Ends the job, with one message, or returns if this
/// process is on its own or reaches nobody.
void fail_on_all_ranks(const LaunchSettings& settings, const std::string& command,
                       const std::exception& error);

}  // namespace weft
