#pragma once

#include <atomic>
#include <thread>

#include "weft/base/stopwatch.h"
#include "weft/launch/channel.h"
#include "weft/launch/key_value_store.h"
#include "weft/launch/workers.h"
#include "weft/mesh/gpu_communicator.h"

// Gloo cannot abort a collective, so each rank has a thread with a connection of its own to the
// first rank. That thread carries the board and the heartbeats, and ends the process when the job
// fails, whatever the main thread is stuck in.

namespace weft {

/// Why a job ends, and its exit status.
struct Failure {
  std::string message;
  int status = 1;
};

/// Such as "rank 2 on node7".
std::string name_rank(int rank, std::string_view host);

/// What all ranks must have in common even to talk, under the names that users know.
Json identity_of(const Launch& launch);

class Watchdog {
 public:
  // What the first rank posts by itself.
  static constexpr const char* missing_key = "missing";  ///< processes that have not arrived
  static constexpr const char* address_key = "address";  ///< its own, as other hosts see it
  static constexpr const char* hosts_key = "hosts";      ///< a line a rank, once all have arrived
  static constexpr const char* finished_key = "finished";

  /// The seconds for which a job that fails at its start goes on telling latecomers so.
  static constexpr double longest_linger = 7;

  static constexpr int nobody = -1;
  static constexpr int anybody = -2;

  virtual ~Watchdog() = default;

  /// Starts this process's workers, and the thread. Call it from the main thread.
  void start();

  KeyValueStore& store() { return store_; }
  /// Each rank's; none until all have arrived.
  std::vector<std::string> hosts();
  void post(const std::string& key, const std::string& value);

  /// Tells whom the main thread waits for, and returns whom it did before. A rank that waits is not
  /// the one that is stuck. The waits of other threads do not count.
  int set_awaited(int rank) {
    return std::this_thread::get_id() == main_thread_ ? awaited_.exchange(rank) : nobody;
  }

  /// From now on, a rank whose link has an exchange under way makes progress only by ending it.
  void watch(GpuCommunicator::Watch communicator);

  /// The address by which this rank reached the first; empty for the first itself.
  virtual std::string local_address() const { return {}; }

  /// Ends all ranks, and this process with them. It needs no `start`.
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

  /// Seconds that this thread has run. They stand still while a scheduler suspends the job.
  double now() const { return now_; }

  /// Whom the main thread waits for, what it is busy with, and signs that change with any progress:
  /// that thread has run at all, others have worked hard, or bytes have arrived.
  Json heartbeat();

  [[noreturn]] void end_process(int status);

  Launch launch_;

 private:
  void run();
  /// The oldest of each link, or 0.
  std::vector<int64_t> unfinished_exchanges();

  KeyValueStore store_;
  Workers workers_;
  std::vector<GpuCommunicator::Watch> gpu_communicators_;
  std::thread::id main_thread_ = std::this_thread::get_id();
  clockid_t main_clock_{};
  std::atomic<int> awaited_ = nobody;
  double now_ = 0;
  Stopwatch since_beat_;
  double used_at_beat_ = 0;  ///< processor seconds of the other threads
  int64_t busy_beats_ = 0;
  std::mutex mutex_;
  std::thread thread_;
};

/// The first rank's. It listens, and judges all ranks.
std::unique_ptr<Watchdog> make_coordinator(const Launch& launch);

/// Any other rank's; it calls the first until that answers, for `timeout` at most. A rank that
/// could not even read its settings brings that `failure` along.
std::unique_ptr<Watchdog> make_member(const Launch& launch,
                                      const std::optional<Failure>& failure = {});

}  // namespace weft
