#include "weft/launch/workers.h"

#include <array>
#include <csignal>
#include <cstring>
#include <iomanip>
#include <spawn.h>
#include <sstream>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "weft/base/error.h"
#include "weft/base/signals.h"
#include "weft/launch/job_signature.h"

namespace weft {
namespace {

constexpr const char* worker_variable = "WEFT_WORKER";

std::string describe_for_worker(const Launch& launch) {
  const Placement& placement = launch.placement;
  std::ostringstream text;
  text << worker_variable << '=' << getpid() << ' ' << launch.command << ' ' << launch.timeout
       << ' ' << placement.process << ' ' << placement.processes << ' ' << placement.nproc << ' '
       << placement.local_rank << ' ' << placement.on_gpus << ' ' << placement.coordinator.host
       << ' ' << placement.coordinator.port << ' ' << std::quoted(placement.job);
  for (const uint64_t hash : own_job_signature.hashes) text << ' ' << hash;
  return text.str();
}

pid_t spawn(const Launch& launch) {
  std::string program = "weft";
  std::string command(worker_command);
  std::array<char*, 3> arguments{program.data(), command.data(), nullptr};
  std::string identity = describe_for_worker(launch);
  std::vector<char*> variables{identity.data()};
  for (char** variable = environ; *variable != nullptr; ++variable) variables.push_back(*variable);
  variables.push_back(nullptr);
  pid_t process = 0;
  if (const int error = posix_spawn(&process, "/proc/self/exe", nullptr, nullptr, arguments.data(),
                                    variables.data())) {
    fail("cannot start rank {}: {}.", launch.placement.rank(), std::strerror(error));
  }
  return process;
}

std::string describe_ending(int status) {
  if (!WIFSIGNALED(status)) return fmt::format("ended with status {}.", WEXITSTATUS(status));
  const int signal = WTERMSIG(status);
  return fmt::format("was ended by signal {} ({}).{}", signal, strsignal(signal),
                     signal == SIGKILL ? " If memory ran out, pass a lower --memory_limit." : "");
}

}  // namespace

void Workers::start(Launch launch) {
  Placement& placement = launch.placement;
  while (++placement.local_rank < placement.nproc) {
    workers_.push_back({placement.rank(), spawn(launch)});
  }
}

std::optional<Workers::DeadWorker> Workers::dead_worker() {
  for (auto worker = workers_.begin(); worker != workers_.end();) {
    int status = 0;
    if (waitpid(worker->process, &status, WNOHANG) == 0) {
      ++worker;
      continue;
    }
    const int rank = worker->rank;
    worker = workers_.erase(worker);
    if (status != 0) return DeadWorker{rank, describe_ending(status)};
  }
  return std::nullopt;
}

void Workers::end_all() {
  for (const Worker& worker : workers_) kill(worker.process, SIGKILL);
  // A worker stuck in a hung file system cannot die yet, and must not block this process's exit.
  for (int tries = 0; !workers_.empty() && tries < 300; ++tries) {
    while (dead_worker()) {
    }
    if (!workers_.empty()) usleep(10'000);
  }
  workers_.clear();
}

Launch become_worker() {
  const char* identity = std::getenv(worker_variable);
  std::istringstream text(identity != nullptr ? identity : "");
  Launch launch{};
  Placement& placement = launch.placement;
  pid_t parent = 0;
  if (!(text >> parent >> launch.command >> launch.timeout >> placement.process >>
        placement.processes >> placement.nproc >> placement.local_rank >> placement.on_gpus >>
        placement.coordinator.host >> placement.coordinator.port >> std::quoted(placement.job))) {
    reject("weft starts its workers by itself. Pass --nproc to train or eval.");
  }
  for (uint64_t& hash : own_job_signature.hashes) text >> hash;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  prctl(PR_SET_NAME, "weft");
  // A terminal or a scheduler signals every process, but only the parent prints a reply.
  note_stop_signals(Reply::none);
  return launch;
}

}  // namespace weft
