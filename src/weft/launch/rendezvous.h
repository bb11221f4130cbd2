#pragma once

#include <list>

#include "weft/launch/watchdog.h"

namespace weft {

/// Rank 0's side of the rendezvous. It admits this job's ranks and drops other connections.
class Rendezvous {
 public:
  /// Starts listening. Throws an InputError if it cannot.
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
    std::optional<Failure> rejection;  ///< set if the job cannot run with a rank that connected
  };

  /// Handles pending connections without blocking. `now` is in seconds.
  Admissions admit(double now);

  /// Such as "processes 1 and 3"; empty if there are none.
  std::string missing_processes() const;
  /// The missing processes, or else the missing worker ranks. Empty once all ranks have arrived.
  std::string missing() const;

  /// Whether every process has connected, including rejected ones.
  bool has_heard_all_processes() const { return std::ssize(heard_) >= launch_.placement.processes; }

  /// Sends the job's end message, once, to each rejected rank.
  void tell_the_rest(const Json& end);

 private:
  struct Caller {
    Channel channel;
    double since;
  };

  void greet(Channel& channel, const Json& hello, Admissions& admissions);
  bool is_of_this_job(const Json& hello) const;
  std::optional<Failure> reason_to_reject(const Json& hello) const;

  /// Checks every `stride`th rank, and returns rank / stride for those that have not arrived.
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
