#pragma once

#include <future>

#include "weft/checkpoint/snapshot.h"
#include "weft/job/job_setup.h"

namespace weft {

/// Runs one save at a time in the background, with its own thread and communicator. All ranks make
/// the same calls to `begin`. If a save fails, the next call throws its error.
class Saver {
 public:
  /// The function must own everything that it uses, because the thread is detached if another rank
  /// fails.
  using Work = std::function<void(Snapshot&, const Mesh&)>;

  /// Collective.
  Saver(const JobSetup& setup, const MeshCoordinate& place);
  ~Saver();
  Saver(const Saver&) = delete;
  Saver& operator=(const Saver&) = delete;

  /// Waits for the previous save first.
  void begin(std::shared_ptr<Snapshot> snapshot, Work work);

  /// Returns once training may modify the snapshot's tensors. Copies the unsaved ones if they fit
  /// in free memory and within the job's limit, and otherwise waits for the save.
  void release_originals(const MemoryBudget& budget);

  bool is_busy();
  void wait();

  /// How long the last completed save took.
  std::optional<double> seconds() const { return seconds_; }

 private:
  bool is_ready() const;

  const JobSetup& setup_;
  Mesh mesh_;
  std::shared_ptr<Snapshot> snapshot_;
  std::future<double> result_;
  std::thread thread_;
  std::optional<double> seconds_;
  bool has_lacked_memory_ = false;
};

}  // namespace weft
