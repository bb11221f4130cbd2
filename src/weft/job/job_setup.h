#pragma once

#include "weft/job/job.h"
#include "weft/job/model_input.h"
#include "weft/launch/cluster_hardware.h"

namespace weft {

/// The ranks of a job as they get ready. Of those that see the same files, one downloads and
/// tokenizes, and hands the job to the others. Those that prepare hold all that they find against
/// the first rank's, and a difference is an InputError that names it.
class JobSetup {
 public:
  /// Compares the settings. All ranks take part; a worker has none, and passes null.
  JobSetup(ProcessGroup& process_group, Command command, const Settings* settings);

  const ProcessGroup& process_group() const { return process_group_; }
  const ClusterHardware& hardware() const { return hardware_; }
  bool prepares() const { return preparer_of_[process_group_.rank()] == process_group_.rank(); }

  // For the ranks that prepare, in this order. Files are compared by content, not by path.
  void compare_config(const Json& config) const;
  void compare_data(const Job& job) const;
  void compare_weights(const ModelFiles& files, const ModelInput& model,
                       const std::string& topic) const;
  void hand_out(const Job& job) const;

  /// For the others.
  Job receive() const;

  /// The first rank's value, on whichever ranks ask. Each key serves once.
  Json from_first(const std::string& key, const Json& value) const;

  /// All ranks take part. A side mesh has a link of its own, for another thread.
  Mesh make_mesh(const Settings& settings) const;
  Mesh make_side_mesh(const MeshCoordinate& place, const std::string& name) const;

 private:
  /// `facts` is an object. `source` follows the name of one in the error, and `remedy` ends that.
  void compare(const std::string& topic, const Json& facts, std::string_view source,
               std::string_view remedy) const;
  std::vector<std::string> gather_from_preparers(const std::string& key,
                                                 const std::string& value) const;

  ProcessGroup& process_group_;
  ClusterHardware hardware_;
  std::vector<int> preparer_of_;
  std::vector<int> preparers_;
  Communicator* communicator_ = nullptr;
};

}  // namespace weft
