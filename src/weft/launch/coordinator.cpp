// Rank 0's watchdog. It relays the other ranks' posts, receives their heartbeats, and decides how
// the job ends. An error is therefore printed once, however many ranks hit it.

#include <fmt/format.h>

#include "weft/base/format.h"
#include "weft/base/host.h"
#include "weft/base/log.h"
#include "weft/launch/rendezvous.h"

namespace weft {
namespace {

// Seconds to wait for a more informative report of a failure. A report with a shorter wait is more
// informative, and replaces one with a longer wait.
constexpr double at_once = 0;
constexpr double for_the_same_error_here = 0.3;
constexpr double for_parent_report = 1.5;

class Coordinator final : public Watchdog {
 public:
  explicit Coordinator(const Launch& launch)
      : Watchdog(launch), rendezvous_(launch), ranks_(launch.placement.ranks()) {
    launch_.placement.coordinator.port = rendezvous_->port();
    ranks_.front().host = host_name();
  }

 private:
  struct Rank {
    std::string host;  ///< empty until it arrives
    Channel channel;
    double heard = 0;
    double progressed = 0;
    Json beat = {{"beat", 0}, {"awaited", anybody}, {"activity", ""}};
    bool done = false;
  };

  struct Verdict {
    Failure failure;
    double patience;
    double deadline;
  };

  std::vector<pollfd> events() const override {
    std::vector<pollfd> all = rendezvous_ ? rendezvous_->events() : std::vector<pollfd>();
    for (const Rank& rank : ranks_) all.push_back(rank.channel.events());
    return all;
  }

  void tick(bool beat_is_due) override {
    if (rendezvous_) admit(beat_is_due);
    for (int rank = 1; rank < std::ssize(ranks_); ++rank) hear(rank);
    if (beat_is_due) {
      note_beat(ranks_.front(), heartbeat());
      pass_on({{"beat", 0}});
    }
    ranks_.front().heard = now();
    if (!rendezvous_) look_for_stalls();
    if (verdict_) {
      if (now() >= verdict_->deadline) conclude();
    } else if (std::ranges::all_of(ranks_, &Rank::done)) {
      if (!std::exchange(announced_, true)) pass_on(end_message());
      if (flush_all()) store().set(finished_key, "");
    }
  }

  void pass_on(const Json& post) override {
    for (Rank& rank : ranks_) rank.channel.send(post);
  }

  void report(const Failure& failure) override { consider(failure, at_once); }
  void report_done() override { ranks_.front().done = true; }

  bool flush_all() {
    return std::ranges::count_if(ranks_, [](Rank& rank) { return !rank.channel.flush(); }) == 0;
  }

  void post_here(const std::string& key, const std::string& value) {
    store().set(key, value);
    pass_on({{"post", key}, {"value", value}});
  }

  std::string name_of(int rank) const { return name_rank(rank, ranks_[rank].host); }
  std::string timeout() const { return format_duration(launch_.timeout); }

  void admit(bool beat_is_due) {
    auto [arrivals, rejection] = rendezvous_->admit(now());
    if (rejection) consider(*rejection, for_the_same_error_here);
    for (auto& [rank, host, channel] : arrivals) {
      if (announced_) channel.send(end_message());
      ranks_[rank] = {host, std::move(channel), now()};
    }
    const std::string missing = rendezvous_->missing();
    if (missing.empty()) {
      if (!verdict_) open_the_job();
    } else if (now() > launch_.timeout) {
      consider(
          {fmt::format("{} did not arrive at {} within {}.\nStart every process with the same "
                       "command, let that port through, or raise --timeout. If the other hosts "
                       "know this one by another address, give that as --coordinator_address.",
                       missing, rendezvous_->addresses(), timeout())},
          at_once);
    } else if (beat_is_due) {
      post_here(missing_key, rendezvous_->missing_processes());
    }
  }

  void open_the_job() {
    rendezvous_.reset();
    std::string hosts;
    Endpoint address = ranks_.back().channel.socket().local();
    for (Rank& rank : ranks_) {
      hosts += rank.host + '\n';
      rank.progressed = now();
      if (address.is_loopback() && rank.channel.is_open()) address = rank.channel.socket().local();
    }
    post_here(address_key, address.host);
    post_here(hosts_key, hosts);
  }

  void note_beat(Rank& rank, Json beat) {
    if (beat != rank.beat) rank.progressed = now();
    rank.beat = std::move(beat);
  }

  void hear(int number) {
    Rank& rank = ranks_[number];
    if (!rank.channel.is_open()) return;
    rank.channel.flush();
    for (const Json& message : rank.channel.receive()) {
      rank.heard = now();
      if (message.contains("beat")) note_beat(rank, message);
      if (message.contains("post")) post_here(message["post"], message.at("value"));
      if (message.contains("done")) rank.done = true;
      if (message.contains("failure")) {
        consider({message["failure"], message.at("status")}, for_the_same_error_here);
      }
    }
    if (announced_) return;
    if (!rank.channel.is_open()) {
      const bool has_parent = number % launch_.placement.nproc != 0;
      consider({fmt::format("{} ended unexpectedly: it was killed, or it crashed.\nIf memory ran "
                            "out there, try --micro_batch_size 1.",
                            name_of(number))},
               has_parent ? for_parent_report : at_once);
    } else if (now() - rank.heard > launch_.timeout) {
      consider({fmt::format("{} has not answered for {}: it is frozen or cannot be reached.\nCheck "
                            "that host and its network; --timeout sets this limit.",
                            name_of(number), timeout())},
               at_once);
    }
  }

  /// Finds ranks that send heartbeats but whose main threads make no progress.
  void look_for_stalls() {
    const auto is_idle = [&](const Rank& rank) {
      return rank.heard - rank.progressed > launch_.timeout;
    };
    for (int number = 0; number < std::ssize(ranks_); ++number) {
      const Rank& rank = ranks_[number];
      if (!is_idle(rank) || rank.beat["awaited"] != nobody) continue;
      const std::string activity = rank.beat["activity"];
      consider({fmt::format("{} has made no progress for {}{}.\nCheck that host's disks and "
                            "inputs, or raise --timeout.",
                            name_of(number), timeout(), activity.empty() ? "" : ", " + activity)},
               at_once);
    }
    if (!std::ranges::all_of(ranks_, is_idle)) return;
    const int awaited = ranks_.front().beat["awaited"];
    consider({fmt::format("all ranks answer, but none has made progress for {}{}.\nThe connections "
                          "between them can use any port: check the firewall, and try weft doctor.",
                          timeout(), awaited < 0 ? "" : "; rank 0 waits for " + name_of(awaited))},
             at_once);
  }

  void consider(const Failure& failure, double patience) {
    if (announced_ || (verdict_ && verdict_->patience <= patience)) return;
    const double deadline = std::min(now() + patience, verdict_ ? verdict_->deadline : INFINITY);
    verdict_ = {failure, patience, deadline};
  }

  Json end_message() const { return {{"end", verdict_ ? verdict_->failure.status : 0}}; }

  void conclude() {
    if (!std::exchange(announced_, true)) {
      log::silence();
      log::write(log::Level::error, verdict_->failure.message);
      pass_on(end_message());
    }
    if (rendezvous_) rendezvous_->tell_the_rest(end_message());
    const bool expects_more =
        rendezvous_ && now() < launch_.timeout && !rendezvous_->has_heard_all_processes();
    const double waited = now() - verdict_->deadline;
    if (waited > (expects_more ? longest_linger : 1) || (!expects_more && flush_all())) {
      end_process(verdict_->failure.status);
    }
  }

  std::optional<Rendezvous> rendezvous_;  ///< until all have arrived
  std::vector<Rank> ranks_;
  std::optional<Verdict> verdict_;
  bool announced_ = false;  ///< whether the job's end, good or bad, has been sent
};

}  // namespace

std::unique_ptr<Watchdog> make_coordinator(const Launch& launch) {
  return std::make_unique<Coordinator>(launch);
}

}  // namespace weft
