#include "weft/base/signals.h"

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <poll.h>
#include <string_view>
#include <unistd.h>

namespace weft {
namespace {

// One Ctrl-C often arrives twice: `timeout` sends it to both the process and its group, and a
// launcher forwards what the terminal has already sent. A further SIGINT within these numbers of
// seconds is treated as such a duplicate.
constexpr double echo_of_the_same_sender = 0.1;
constexpr double echo_of_another_sender = 2;

std::atomic<bool> replies = false;
std::atomic<int> first_signal = 0;
std::atomic<double> interrupted_at = 0;
std::atomic<pid_t> interrupted_by = 0;  ///< 0 is the terminal

void say(std::string_view text) {
  pollfd room{STDERR_FILENO, POLLOUT};
  if (!replies || poll(&room, 1, 0) != 1) return;  // a full pipe would block the handler
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
}

bool is_second_interrupt(pid_t sender) {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  const double now = static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
  if (double never = 0; interrupted_at.compare_exchange_strong(never, now)) {
    interrupted_by = sender;
    return false;
  }
  return now - interrupted_at >
         (sender == interrupted_by ? echo_of_the_same_sender : echo_of_another_sender);
}

void note(int signal, siginfo_t* info, void* /*context*/) {
  const int saved_errno = errno;
  if (signal == SIGINT && is_second_interrupt(info->si_code == SI_KERNEL ? 0 : info->si_pid)) {
    say("\nerror: a second Ctrl-C ended the run. It will resume from its last complete "
        "checkpoint.\n");
    std::quick_exit(128 + SIGINT);
  }
  if (int none = 0; first_signal.compare_exchange_strong(none, signal) && signal != SIGPIPE) {
    say(signal == SIGINT
            ? "\nStopping after this step, with a checkpoint. A second Ctrl-C quits at once.\n"
            : "\nStopping after this step, with a checkpoint.\n");
  }
  errno = saved_errno;
}

}  // namespace

void note_stop_signals(Reply reply) {
  replies = reply == Reply::printed;
  for (const int signal : {SIGINT, SIGTERM, SIGUSR1, SIGHUP, SIGPIPE}) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler == SIG_IGN) continue;
    action.sa_sigaction = note;
    action.sa_flags = SA_SIGINFO | SA_RESTART;
    sigfillset(&action.sa_mask);
    sigaction(signal, &action, nullptr);
  }
}

int stop_signal() { return first_signal; }

}  // namespace weft
