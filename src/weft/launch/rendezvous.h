#pragma once

#include <list>

#include "weft/launch/watchdog.h"

namespace weft {

/// The first rank's door while the others arrive. It lets in those of this job, and drops
/// strangers.
class Rendezvous {
 public:
  /// Starts listening; an address that cannot be had is an InputError.
  explicit Rendezvous(Launch launch);

  int port() const { return listeners_.front().local().port; }
  /// Such as "10.0.0.1:29500".
  std::string addresses() const;
  std::vector<pollfd> events() const;

  struct Arrival {
    int rank;
    std::string host;
    Channel channel;
  };

  struct Admissions {
    std::vector<Arrival> arrivals;
    std::optional<Failure> rejection;  ///< to a rank with which the job cannot run
  };

  /// Answers whoever has called, without blocking. `now` is in seconds.
  Admissions admit(double now);

  /// Such as "processes 1 and 3"; empty if there are none.
  std::string missing_processes() const;
  /// Those, or else their workers; empty once all ranks have arrived.
  std::string missing() const;

  /// Whether each process has called, even if it was objected to.
  bool has_heard_all_processes() const { return std::ssize(heard_) >= launch_.placement.processes; }

  /// Sends the job's end, once, to each rank that was objected to.
  void tell_the_rest(const Json& end);

 private:
  struct Caller {
    Channel channel;
    double since;
  };

  void greet(Channel& channel, const Json& hello, Admissions& admissions);
  bool is_of_this_job(const Json& hello) const;
  std::optional<Failure> reason_to_reject(const Json& hello) const;

  /// Of every `stride`th rank, the numbers of those that have not arrived.
  std::vector<int> absent(int stride) const;

  Launch launch_;
  std::vector<Socket> listeners_;
  std::list<Caller> callers_;
  std::vector<std::string> hosts_;  ///< by rank; empty until it arrives
  std::set<int> heard_{0};
  std::vector<Channel> rejected_;  ///< kept open, since a rank ends when its channel closes
  size_t told_ = 0;
  bool has_warned_of_stranger_ = false;
};

}  // namespace weft
