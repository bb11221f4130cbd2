#pragma once

#include "weft/job/job.h"
#include "weft/job/model_input.h"

namespace weft {

/// Coordinates the ranks at start-up. In each group of ranks that see the same files, one rank, the
/// preparer, downloads and tokenizes, and sends the job to the others. Preparers compare their
/// inputs with rank 0's, and throw an InputError that names any difference.
class JobSetup {
 public:
  /// Collective. Compares the settings across ranks. A worker has no settings, and passes null.
  JobSetup(ProcessGroup& process_group, Command command, const Settings* settings);

  const ProcessGroup& process_group() const { return process_group_; }
  const Backend& backend() const { return *backend_; }
  const ClusterHardware& hardware() const { return backend_->hardware(); }
  bool prepares() const { return preparer_of_[process_group_.rank()] == process_group_.rank(); }

  // Preparers call these in this order. Files are compared by content, not by path.
  void compare_config(const Json& config) const;
  void compare_data(const Job& job) const;
  void compare_weights(const ModelFiles& files, const ModelInput& model,
                       const std::string& topic) const;
  void hand_out(const Job& job) const;

  /// Called by the ranks that are not preparers.
  Job receive() const;

  /// Returns rank 0's `value` on every rank that calls it. Each key can be used only once.
  Json from_first(const std::string& key, const Json& value) const;

  /// Collective. A side mesh has its own communicator, for use by another thread.
  Mesh make_mesh(const Settings& settings) const;
  Mesh make_side_mesh(const MeshCoordinate& place, const std::string& name) const;

 private:
  /// Checks the JSON object `facts` against rank 0's. The error message has the name of the field
  /// that differs, then `source`, and ends with `remedy`.
  void compare(const std::string& topic, const Json& facts, std::string_view source,
               std::string_view remedy) const;
  std::vector<std::string> gather_from_preparers(const std::string& key,
                                                 const std::string& value) const;

  ProcessGroup& process_group_;
  std::unique_ptr<Backend> backend_;
  std::vector<int> preparer_of_;
  std::vector<int> preparers_;
  Communicator* communicator_ = nullptr;
};

}  // namespace weft
