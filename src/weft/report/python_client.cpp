#include "weft/report/python_client.h"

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

/// The socket is its standard input. Returns an error's number, or 0.
int start_detached(pid_t& process, std::string python, std::string script, int socket) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, socket, STDIN_FILENO);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  posix_spawnattr_t options;
  posix_spawnattr_init(&options);
  posix_spawnattr_setflags(&options, POSIX_SPAWN_SETSID);
  std::array<char*, 3> words{python.data(), script.data(), nullptr};
  const int error = posix_spawnp(&process, words[0], &files, &options, words.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&options);
  return error;
}

}  // namespace

PythonClient::PythonClient(const std::string& script) {
  const char* chosen = std::getenv("WEFT_PYTHON");
  python_ = chosen != nullptr && *chosen != '\0' ? chosen : "python3";
  const Path path = find_client_script(script);
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail("cannot make a socket for {}: {}.", python_, system_error_text());
  }
  const int error = start_detached(process_, python_, path, ends[1]);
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

void PythonClient::send(const Json& message) const {
  const std::string text = message.dump(-1, ' ', false, Json::error_handler_t::replace);
  // A client that cannot be told would be waited for in vain.
  if (::send(socket_, text.data(), text.size(), MSG_DONTWAIT | MSG_NOSIGNAL) < 0) {
    stop();
  }
}

std::optional<Json> PythonClient::receive(double seconds) const {
  pollfd readable{socket_, POLLIN, 0};
  if (poll(&readable, 1, static_cast<int>(1000 * seconds)) <= 0) return std::nullopt;
  std::string text(size_t{1} << 16, '\0');
  ssize_t size = recv(socket_, text.data(), text.size(), 0);
  // One that has ended with messages unread resets the link, and its last words come after that.
  if (size < 0 && errno == ECONNRESET) size = recv(socket_, text.data(), text.size(), 0);
  text.resize(std::max<ssize_t>(0, size));
  if (Json message = Json::parse(text, nullptr, false); message.is_object()) return message;
  return Json{{"error", fmt::format("{} ended unexpectedly.\nWEFT_PYTHON may name another Python, "
                                    "of version 3.10 or later.",
                                    python_)}};
}

}  // namespace weft
