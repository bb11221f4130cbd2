#pragma once

#include <atomic>
#include <thread>

#include "weft/base/stopwatch.h"
#include "weft/launch/channel.h"
#include "weft/launch/key_value_store.h"
#include "weft/launch/workers.h"
#include "weft/mesh/gpu_communicator.h"

// Gloo cannot abort a collective, so each rank has a watchdog thread with its own connection to
// rank 0. The thread carries the key-value store and the heartbeats. When the job fails, it ends
// the process even if the main thread is stuck.

namespace weft {

/// Why a job ends, and its exit status.
struct Failure {
  std::string message;
  int status = 1;
};

/// Such as "rank 2 on node7".
std::string name_rank(int rank, std::string_view host);

/// The values that must match on all ranks before they can communicate, under user-facing names.
Json identity_of(const Launch& launch);

class Watchdog {
 public:
  // Keys that rank 0's watchdog posts.
  static constexpr const char* missing_key = "missing";  ///< processes that have not arrived
  static constexpr const char* address_key = "address";  ///< rank 0's, as other hosts see it
  static constexpr const char* hosts_key = "hosts";      ///< a line per rank, once all have arrived
  static constexpr const char* finished_key = "finished";

  /// Seconds for which a job that fails at start-up keeps reporting that to late ranks.
  static constexpr double longest_linger = 7;

  static constexpr int nobody = -1;
  static constexpr int anybody = -2;

  virtual ~Watchdog() = default;

  /// Starts this process's workers, and the thread. Call it from the main thread.
  void start();

  KeyValueStore& store() { return store_; }
  /// Each rank's host name. Empty until all ranks have arrived.
  std::vector<std::string> hosts();
  void post(const std::string& key, const std::string& value);

  /// Records which rank the main thread waits for, and returns the previous value. A waiting rank
  /// is not blamed for a stall. Calls from other threads are ignored.
  int set_awaited(int rank) {
    return std::this_thread::get_id() == main_thread_ ? awaited_.exchange(rank) : nobody;
  }

  /// Adds a GPU communicator to watch. While it has an exchange in flight, only finishing that
  /// exchange counts as progress.
  void watch(GpuCommunicator::Watch communicator);

  /// The local address of this rank's connection to rank 0. Empty on rank 0.
  virtual std::string local_address() const { return {}; }

  /// Ends all ranks, including this process. It may be called without `start`.
  [[noreturn]] void abandon(const Failure& failure);

  /// Returns when every rank has called it.
  void finish();

 protected:
  explicit Watchdog(Launch launch);

  // These are called with the mutex held.
  virtual std::vector<pollfd> events() const = 0;
  virtual void tick(bool beat_is_due) = 0;
  virtual void pass_on(const Json& post) = 0;
  /// A failure of this rank, or of one of its workers.
  virtual void report(const Failure& failure) = 0;
  virtual void report_done() = 0;

  /// Seconds that this thread has run. The clock pauses while a scheduler suspends the job.
  double now() const { return now_; }

  /// The rank that the main thread waits for, its current activity, and counters that change with
  /// any progress: the main thread ran, other threads were busy, or bytes arrived.
  Json heartbeat();

  [[noreturn]] void end_process(int status);

  Launch launch_;

 private:
  void run();
  /// The oldest unfinished exchange of each GPU communicator, or 0.
  std::vector<int64_t> unfinished_exchanges();

  KeyValueStore store_;
  Workers workers_;
  std::vector<GpuCommunicator::Watch> gpu_communicators_;
  std::thread::id main_thread_ = std::this_thread::get_id();
  clockid_t main_clock_{};
  std::atomic<int> awaited_ = nobody;
  double now_ = 0;
  Stopwatch since_beat_;
  double used_at_beat_ = 0;  ///< CPU seconds of the other threads
  int64_t busy_beats_ = 0;
  std::mutex mutex_;
  std::thread thread_;
};

/// Rank 0's watchdog. It listens for the other ranks, and decides when the job has failed.
std::unique_ptr<Watchdog> make_coordinator(const Launch& launch);

/// The watchdog of any other rank. It retries connecting to rank 0 for at most `timeout`. A rank
/// that could not read its settings passes that `failure`, for rank 0 to report.
std::unique_ptr<Watchdog> make_member(const Launch& launch,
                                      const std::optional<Failure>& failure = {});

}  // namespace weft
