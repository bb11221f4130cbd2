// The watchdog of every rank except rank 0. It reports to rank 0, and exits when told to.

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/base/host.h"
#include "weft/base/log.h"
#include "weft/base/stopwatch.h"
#include "weft/launch/job_signature.h"
#include "weft/launch/torchrun_store.h"
#include "weft/launch/watchdog.h"

namespace weft {
namespace {

using namespace std::chrono_literals;

/// Launchers kill all processes when one exits, so rank 0 gets time to exit first.
constexpr double longest_wait_for_rank_zero = Watchdog::longest_linger + 1;

/// Keeps the hello message within the size that rank 0 accepts from an unknown connection.
constexpr size_t longest_early_failure = 4000;

/// Whether this rank prints the error when rank 0 is gone. One rank prints per log: srun merges all
/// output, and torchrun merges each host's. `hosts` is empty until all ranks have arrived.
bool speaks(const Placement& placement, const std::vector<std::string>& hosts) {
  if (placement.processes == 1) return placement.local_rank == 1;
  if (placement.local_rank > 0) return false;
  if (placement.launcher != Launcher::slurm || hosts.empty()) {
    return placement.is_first_on_host || placement.process == 1;
  }
  // Rank 0's whole host may be gone.
  const auto other =
      std::ranges::find_if(hosts, [&](const auto& host) { return host != hosts[0]; });
  return other == hosts.end() ? placement.process == 1 : placement.rank() == other - hosts.begin();
}

/// Hosts may start in any order, so it keeps trying.
Socket call_coordinator(Placement& placement, double timeout) {
  const std::string whom = "process 0 at " + placement.coordinator.to_string();
  const log::Activity activity("waiting for " + whom);
  bool should_say = placement.launcher == Launcher::user;
  for (const Stopwatch stopwatch;; std::this_thread::sleep_for(100ms)) {
    try {
      Endpoint endpoint = placement.coordinator;
      if (placement.port_is_taken) endpoint.port = port_left_with_torchrun(placement);
      if (endpoint.host == "localhost") endpoint.host = loopback_address;
      Socket socket = Socket::connect(endpoint);
      placement.coordinator = endpoint;
      return socket;
    } catch (const std::exception& error) {
      if (stopwatch.seconds() > timeout) {
        fail(
            "{} did not answer within {}: {}.\nStart it, check --coordinator_address and the "
            "firewall, or raise --timeout.",
            whom, format_duration(timeout), error.what());
      }
      if (std::exchange(should_say, false)) log::info("Waiting for {} ({}).", whom, error.what());
    }
  }
}

class Member final : public Watchdog {
 public:
  Member(const Launch& launch, const std::optional<Failure>& failure)
      : Watchdog(launch), failure_(failure) {
    Placement& placement = launch_.placement;
    channel_ = Channel(call_coordinator(placement, launch.timeout));
    Json hello = {{"job", placement.job},
                  {"signature", own_job_signature.hashes},
                  {"host", host_name()},
                  {"rank", placement.rank()},
                  {"process", placement.process}};
    hello.update(identity_of(launch));
    if (failure)
      hello.update(
          to_message({failure->message.substr(0, longest_early_failure), failure->status}));
    channel_.send(hello);
  }

  std::string local_address() const override { return channel_.socket().local().host; }

 private:
  static Json to_message(const Failure& failure) {
    return {{"failure", failure.message}, {"status", failure.status}};
  }

  std::vector<pollfd> events() const override { return {channel_.events()}; }

  void tick(bool beat_is_due) override {
    channel_.flush();
    for (const Json& message : channel_.receive()) hear(message);
    if (status_ == 0) {
      store().set(finished_key, "");
    } else if (status_) {
      if (!channel_.is_open() || now() - heard_ > longest_wait_for_rank_zero) end_process(*status_);
    } else if (!channel_.is_open()) {
      give_up(admitted_ ? "ended unexpectedly: it was killed or stopped, or it crashed."
                        : "hung up. Check that --coordinator_address names a port of weft's.");
    } else if (now() - heard_ > launch_.timeout) {
      give_up(
          fmt::format("has not answered for {}: it is frozen or cannot be reached.\nCheck that "
                      "host and its network; --timeout sets this limit.",
                      format_duration(launch_.timeout)));
    } else if (beat_is_due && admitted_) {
      channel_.send(heartbeat());
    }
  }

  void hear(const Json& message) {
    if (status_) return;
    heard_ = now();
    if (message.contains("refused")) {
      if (failure_) {
        log::write(log::Level::error, failure_->message);
        end_process(failure_->status);
      }
      give_up(fmt::format(
          "turned this process away: {}.\nIf this is another job, give it a --coordinator_address "
          "with a free port. If not, give every process the same command, or the same WEFT_JOB_ID.",
          message["refused"].get<std::string>()));
    }
    if (!std::exchange(admitted_, true)) {
      for (const Json& held : std::exchange(held_back_, {})) channel_.send(held);
    }
    if (message.contains("post")) store().set(message["post"], message.at("value"));
    if (message.contains("end")) status_ = message["end"];
  }

  void pass_on(const Json& post) override {
    admitted_ ? channel_.send(post) : held_back_.push_back(post);
  }

  void report(const Failure& failure) override { pass_on(to_message(failure)); }
  void report_done() override { pass_on({{"done", true}}); }

  [[noreturn]] void give_up(std::string_view what) {
    const std::vector<std::string> names = hosts();
    const std::string who = names.empty()
                                ? "process 0 at " + launch_.placement.coordinator.to_string()
                                : name_rank(0, names.front());
    if (speaks(launch_.placement, names)) {
      log::write(log::Level::error, fmt::format("{} {}", who, what));
    } else {
      std::this_thread::sleep_for(500ms);  // so the launcher does not kill the printing rank
    }
    end_process(1);
  }

  std::optional<Failure> failure_;  ///< set if this rank could not read its settings
  Channel channel_;
  bool admitted_ = false;
  std::vector<Json> held_back_;  ///< messages queued until this rank is admitted
  double heard_ = 0;
  std::optional<int> status_;  ///< the job's exit status, once it has ended
};

}  // namespace

std::unique_ptr<Watchdog> make_member(const Launch& launch, const std::optional<Failure>& failure) {
  try {
    return std::make_unique<Member>(launch, failure);
  } catch (const std::exception&) {
    if (failure || speaks(launch.placement, {})) throw;
    std::this_thread::sleep_for(1s);
    std::quick_exit(1);
  }
}

}  // namespace weft
