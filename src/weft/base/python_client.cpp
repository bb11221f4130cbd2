#include "weft/base/python_client.h"

#include <array>
#include <csignal>
#include <cstring>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "weft/base/error.h"

namespace weft {
namespace {

/// The program is build/weft in a checkout, and weft/_native/weft in a wheel.
Path find_client_script(const std::string& name) {
  const Path above = std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
  for (const Path& package : {above / "python/weft", above}) {
    if (Path script = package / "clients" / name; std::filesystem::exists(script)) return script;
  }
  reject("{} is missing.\nStart weft from its checkout, or install it with pip.",
         (above / "python/weft/clients" / name).string());
}

/// The socket becomes the script's standard input. Returns an errno value, or 0.
int start_detached(pid_t& process, std::string python, std::string script, int socket,
                   PythonClient::Output output) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, socket, STDIN_FILENO);
  if (output == PythonClient::Output::dropped)
    posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_adddup2(&files, STDERR_FILENO, STDOUT_FILENO);
  posix_spawnattr_t options;
  posix_spawnattr_init(&options);
  posix_spawnattr_setflags(&options, POSIX_SPAWN_SETSID);
  std::array<char*, 3> words{python.data(), script.data(), nullptr};
  const int error = posix_spawnp(&process, words[0], &files, &options, words.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&options);
  return error;
}

bool is_ready(int socket, short event, double seconds) {
  pollfd wanted{socket, event, 0};
  int count = 0;
  while ((count = poll(&wanted, 1, static_cast<int>(1000 * seconds))) < 0 && errno == EINTR)
    continue;
  return count > 0;
}

}  // namespace

PythonClient::PythonClient(const std::string& script, Output output) {
  const char* chosen = std::getenv("WEFT_PYTHON");
  python_ = chosen != nullptr && *chosen != '\0' ? chosen : "python3";
  const Path path = find_client_script(script);
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail("cannot make a socket for {}: {}.", python_, system_error_text());
  }
  const int error = start_detached(process_, python_, path, ends[1], output);
  close(ends[1]);
  socket_ = ends[0];
  if (error == 0) return;
  close(socket_);
  reject("cannot start {}: {}.\nInstall Python, or name one in WEFT_PYTHON.", python_,
         std::strerror(error));
}

PythonClient::~PythonClient() {
  stop();
  waitpid(process_, nullptr, 0);
  close(socket_);
}

void PythonClient::stop() const { kill(-process_, SIGKILL); }

void PythonClient::send(const Json& message, double seconds) const {
  const std::string text = message.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
  for (std::string_view left = text; !left.empty();) {
    const ssize_t size =
        is_ready(socket_, POLLOUT, seconds)
            ? ::send(socket_, left.data(), left.size(), MSG_DONTWAIT | MSG_NOSIGNAL)
            : -1;
    if (size < 0) {
      stop();  // Otherwise `receive` would wait for a reply that never comes.
      return;
    }
    left.remove_prefix(size);
  }
}

std::optional<Json> PythonClient::receive(double seconds) const {
  while (received_.find('\n') == std::string::npos) {
    if (!is_ready(socket_, POLLIN, seconds)) return std::nullopt;
    std::array<char, 1 << 14> piece{};
    const ssize_t size = recv(socket_, piece.data(), piece.size(), 0);
    if (size <= 0) break;
    received_.append(piece.data(), size);
  }
  const size_t end = std::min(received_.find('\n'), received_.size());
  Json message = Json::parse(received_.substr(0, end), nullptr, false);
  received_.erase(0, end + 1);
  if (message.is_object()) return message;
  return Json{{"error", fmt::format("{} ended unexpectedly.\nWEFT_PYTHON may name another Python, "
                                    "of version 3.10 or later.",
                                    python_)}};
}

}  // namespace weft
