#include "weft/launch/watchdog.h"

#include <sstream>
#include <unistd.h>

#include "weft/base/error.h"
#include "weft/base/host.h"
#include "weft/base/log.h"
#include "weft/base/stopwatch.h"
#include "weft/base/version.h"
#include "weft/kernels/failure.h"

namespace weft {
namespace {

constexpr int tick_milliseconds = 100;
constexpr double longest_tick = 1;

/// Threads that only poll, as Gloo's do, use far less than this share of a core.
constexpr double least_busy_share = 0.2;

double seconds_of(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

}  // namespace

std::string name_rank(int rank, std::string_view host) {
  return fmt::format("rank {} on {}", rank, host);
}

Json identity_of(const Launch& launch) {
  return {{"version", full_version()},
          {"command", launch.command},
          {"device", launch.placement.on_tpus   ? "tpu"
                     : launch.placement.on_gpus ? "cuda"
                                                : "cpu"},
          {"num_processes", launch.placement.processes},
          {"nproc", launch.placement.nproc}};
}

Watchdog::Watchdog(Launch launch) : launch_(std::move(launch)) {
  pthread_getcpuclockid(pthread_self(), &main_clock_);
}

void Watchdog::start() {
  thread_ = std::thread([this] { run(); });
  try {
    const std::scoped_lock lock(mutex_);
    if (launch_.placement.local_rank == 0) workers_.start(launch_);
  } catch (const std::exception& error) {
    abandon({error.what()});
  }
}

std::vector<std::string> Watchdog::hosts() {
  std::vector<std::string> names;
  std::istringstream lines(store_.find(hosts_key).value_or(""));
  for (std::string host; std::getline(lines, host);) names.push_back(host);
  return names;
}

void Watchdog::post(const std::string& key, const std::string& value) {
  const std::scoped_lock lock(mutex_);
  store_.set(key, value);
  pass_on({{"post", key}, {"value", value}});
}

void Watchdog::abandon(const Failure& failure) {
  {
    const std::scoped_lock lock(mutex_);
    report(failure);
  }
  set_awaited(anybody);
  if (!thread_.joinable()) run();
  while (true) pause();
}

void Watchdog::finish() {
  set_awaited(anybody);
  {
    const std::scoped_lock lock(mutex_);
    report_done();
  }
  thread_.join();
  workers_.end_all();
}

void Watchdog::watch(GpuCommunicator::Watch communicator) {
  const std::scoped_lock lock(mutex_);
  gpu_communicators_.push_back(std::move(communicator));
}

std::vector<int64_t> Watchdog::unfinished_exchanges() {
  std::vector<int64_t> oldest;
  for (const GpuCommunicator::Watch& look : gpu_communicators_) {
    try {
      oldest.push_back(look().value_or(0));
    } catch (const std::exception& error) {
      report({fmt::format("{}: {}", name_rank(launch_.placement.rank(), host_name()),
                          explain_failure(error))});
    }
  }
  return oldest;
}

Json Watchdog::heartbeat() {
  // Threads that wait for a GPU spin, so their CPU time is no sign of progress.
  const std::vector<int64_t> oldest = unfinished_exchanges();
  if (std::ranges::count(oldest, 0) < std::ssize(oldest))
    return {{"beat", oldest}, {"awaited", anybody}, {"activity", log::current_activity()}};
  if (const int64_t wait = BusyWait::current())
    return {{"beat", wait}, {"awaited", awaited_.load()}, {"activity", log::current_activity()}};
  // Read before the clocks, so that a main thread that just stopped waiting shows CPU time too.
  const int awaited = awaited_;
  const double used = seconds_of(CLOCK_PROCESS_CPUTIME_ID) - seconds_of(CLOCK_THREAD_CPUTIME_ID);
  if (used - std::exchange(used_at_beat_, used) > least_busy_share * since_beat_.lap())
    ++busy_beats_;
  std::set<int> own;
  for (const pollfd& connection : events()) own.insert(connection.fd);
  return {{"beat", {seconds_of(main_clock_), busy_beats_, bytes_received_by_all_sockets(own)}},
          {"awaited", awaited},
          {"activity", log::current_activity()}};
}

void Watchdog::end_process(int status) {
  workers_.end_all();
  std::quick_exit(status);
}

void Watchdog::run() {
  const double beat_interval = std::min(1.0, launch_.timeout / 5);
  double last_beat = -beat_interval;
  Stopwatch stopwatch;
  std::unique_lock lock(mutex_);
  while (!store_.find(finished_key)) {
    std::vector<pollfd> wanted = events();
    lock.unlock();
    poll(wanted.data(), wanted.size(), tick_milliseconds);
    lock.lock();
    now_ += std::min(stopwatch.lap(), longest_tick);
    const bool beat_is_due = now_ - last_beat >= beat_interval;
    if (beat_is_due) last_beat = now_;
    try {
      tick(beat_is_due);
    } catch (const std::exception& error) {
      log::write(log::Level::error, fmt::format("cannot watch the other ranks: {}", error.what()));
      end_process(1);
    }
    if (const auto dead_worker = workers_.dead_worker()) {
      report({fmt::format("{} {}", name_rank(dead_worker->rank, host_name()), dead_worker->how)});
    }
  }
}

}  // namespace weft
