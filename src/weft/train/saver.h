#pragma once

#include <future>

#include "weft/checkpoint/snapshot.h"
#include "weft/job/job_setup.h"

namespace weft {

/// Runs one save at a time beside training, on a thread and a link of its own. All ranks make the
/// same calls to `begin`. A save's failure is thrown by the next call.
class Saver {
 public:
  /// It must own all that it uses: where another rank fails, the thread is left behind.
  using Work = std::function<void(Snapshot&, const Mesh&)>;

  /// All ranks take part.
  Saver(const JobSetup& setup, const MeshCoordinate& place);
  ~Saver();
  Saver(const Saver&) = delete;
  Saver& operator=(const Saver&) = delete;

  /// Waits for the save before.
  void begin(std::shared_ptr<Snapshot> snapshot, Work work);

  /// Returns once the snapshot's originals may change: it copies what is left of them if that fits
  /// in free memory and within the job's limit, and waits if not.
  void release_originals(const MemoryBudget& budget);

  bool is_busy();
  void wait();

  /// How long the last whole save took.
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
