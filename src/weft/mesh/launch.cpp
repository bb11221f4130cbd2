// Each worker holds one end of a pipe to the first rank. It writes its error there, if any, and
// the pipe's closing tells the watchdog that the worker has ended, however it did.

#include "weft/mesh/launch.h"

#include <arpa/inet.h>
#include <csignal>
#include <cstring>
#include <fcntl.h>
#include <mutex>
#include <poll.h>
#include <spawn.h>
#include <sstream>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

#include <ATen/ops/zeros.h>

#include "weft/base/error.h"
#include "weft/base/host.h"
#include "weft/base/log.h"
#include "weft/kernels/failure.h"
#include "weft/mesh/link.h"

namespace weft {
namespace {

/// Holds "rank ranks port parent".
constexpr const char* worker_variable = "WEFT_WORKER";
constexpr int report_descriptor = 3;

Rendezvous listen_on_loopback(int ranks) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t length = sizeof(address);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  const int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (listener < 0 || bind(listener, generic, length) != 0 || listen(listener, SOMAXCONN) != 0 ||
      getsockname(listener, generic, &length) != 0) {
    fail("cannot listen on 127.0.0.1 for the other ranks: {}.", system_error_text());
  }
  return {.rank = 0, .ranks = ranks, .port = ntohs(address.sin_port), .listener = listener};
}

/// No rank may close its connections while another still reads from them.
void run_to_the_end(Mesh& mesh, const RankBody& body) {
  body(mesh);
  mesh.stack(at::zeros({}));
}

class Workers {
 public:
  Workers() = default;
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers() { kill_all(); }

  void start(const Rendezvous& rendezvous) {
    for (int rank = 1; rank < rendezvous.ranks; ++rank) spawn(rank, rendezvous);
    watchdog_ = std::jthread([this] { watch(); });
  }

  void wait() { watchdog_.join(); }

  void kill_all() {
    const std::scoped_lock lock(mutex_);
    dismissed_ = true;
    for (const Worker& worker : workers_) {
      if (worker.report >= 0) kill(worker.process, SIGKILL);
    }
  }

 private:
  struct Worker {
    int rank;
    pid_t process;
    int report;  ///< -1 once the process has been waited for
    std::string message;
  };

  void spawn(int rank, const Rendezvous& rendezvous) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) {
      fail("cannot start rank {}: {}.", rank, system_error_text());
    }
    std::string program = "weft";
    std::string command(worker_command);
    std::array<char*, 3> arguments{program.data(), command.data(), nullptr};
    std::string identity = fmt::format("{}={} {} {} {}", worker_variable, rank, rendezvous.ranks,
                                       rendezvous.port, getpid());
    std::vector<char*> variables{identity.data()};
    for (char** variable = environ; *variable != nullptr; ++variable)
      variables.push_back(*variable);
    variables.push_back(nullptr);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], report_descriptor);
    pid_t process = 0;
    const int error = posix_spawn(&process, "/proc/self/exe", &actions, nullptr, arguments.data(),
                                  variables.data());
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (error != 0) {
      close(ends[0]);
      fail("cannot start rank {}: {}.", rank, std::strerror(error));
    }
    workers_.push_back({rank, process, ends[0]});
  }

  void watch() {
    while (std::ranges::any_of(workers_, [](const Worker& worker) { return worker.report >= 0; })) {
      std::vector<pollfd> reports;
      reports.reserve(workers_.size());
      for (const Worker& worker : workers_) reports.push_back({worker.report, POLLIN});
      if (poll(reports.data(), reports.size(), -1) < 0) continue;
      for (Worker& worker : workers_) {
        if (reports[worker.rank - 1].revents != 0) hear(worker);
      }
    }
  }

  void hear(Worker& worker) {
    std::array<char, 4096> block;
    const ssize_t count = TEMP_FAILURE_RETRY(read(worker.report, block.data(), block.size()));
    if (count > 0) {
      worker.message.append(block.data(), count);
      return;
    }
    int status = 0;
    {
      const std::scoped_lock lock(mutex_);
      close(std::exchange(worker.report, -1));
      TEMP_FAILURE_RETRY(waitpid(worker.process, &status, 0));
      if (status == 0 || dismissed_) return;
    }
    kill_all();
    log::write(log::Level::error, explain(worker, status));
    // Gloo cannot abort a collective, so the main thread may never return.
    std::quick_exit(WIFEXITED(status) && WEXITSTATUS(status) == 2 ? 2 : 1);
  }

  static std::string explain(const Worker& worker, int status) {
    if (!worker.message.empty()) return fmt::format("rank {}: {}", worker.rank, worker.message);
    if (!WIFSIGNALED(status)) {
      return fmt::format("rank {} ended with status {}.", worker.rank, WEXITSTATUS(status));
    }
    const int signal = WTERMSIG(status);
    return fmt::format("rank {} was ended by signal {} ({}).{}", worker.rank, signal,
                       strsignal(signal),
                       signal == SIGKILL ? " If memory ran out, try --micro_batch_size 1." : "");
  }

  std::mutex mutex_;
  bool dismissed_ = false;
  std::vector<Worker> workers_;
  std::jthread watchdog_;
};

[[noreturn]] void end_worker(std::string_view message, int status) {
  [[maybe_unused]] const ssize_t written = write(report_descriptor, message.data(), message.size());
  _exit(status);
}

}  // namespace

void run_as_first_rank(int ranks, const RankBody& body) {
  if (ranks == 1) {
    body(*single_process());
    return;
  }
  // The workers go first: Gloo's destructor waits for collectives that they would leave open.
  std::unique_ptr<Mesh> mesh;
  Workers workers;
  {
    const log::Activity activity(fmt::format("starting {} processes", ranks));
    const Rendezvous rendezvous = listen_on_loopback(ranks);
    workers.start(rendezvous);
    mesh = linked_mesh(connect_gloo(rendezvous), 0, ranks);
  }
  run_to_the_end(*mesh, body);
  workers.wait();
}

void run_as_worker(const RankBody& body) {
  const char* identity = std::getenv(worker_variable);
  Rendezvous rendezvous{};
  pid_t parent = 0;
  if (identity == nullptr || !(std::istringstream(identity) >> rendezvous.rank >>
                               rendezvous.ranks >> rendezvous.port >> parent)) {
    reject("weft starts its workers by itself. Pass --nproc to train or eval.");
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  prctl(PR_SET_NAME, "weft");
  // A terminal or a scheduler signals every process; the first rank answers for all.
  std::signal(SIGINT, SIG_IGN);
  std::signal(SIGTERM, SIG_IGN);
  std::signal(SIGHUP, SIG_IGN);
  log::silence();
  std::unique_ptr<Mesh> mesh;
  try {
    mesh = linked_mesh(connect_gloo(rendezvous), rendezvous.rank, rendezvous.ranks);
    run_to_the_end(*mesh, body);
  } catch (const std::exception& error) {
    end_worker(explain_failure(error), exit_status(error));
  }
  _exit(0);
}

int threads_per_rank(int ranks) { return std::max(1, usable_cores() / ranks); }

}  // namespace weft
