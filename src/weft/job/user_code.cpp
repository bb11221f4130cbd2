#include "weft/job/user_code.h"

#include "weft/base/error.h"
#include "weft/base/python_client.h"
#include "weft/base/signals.h"
#include "weft/report/caller.h"

namespace weft {
namespace {

std::optional<Json> ask_own_process(const Json& request) {
  constexpr double seconds_to_read = 60;
  // One for all functions, so that a file's tools and rewards share its state.
  static const PythonClient python("run_user_code.py", PythonClient::Output::shown);
  python.send(request, seconds_to_read);
  std::optional<Json> reply;
  while (!reply && stop_signal() == 0) reply = python.receive(/*seconds=*/0.2);
  if (!reply) python.stop();
  return reply;
}

}  // namespace

std::optional<Json> ask_user_code(const Json& request) {
  std::optional<Json> reply =
      caller::exists() ? std::make_optional(caller::ask(request)) : ask_own_process(request);
  if (!reply || (reply->contains("error") && stop_signal() != 0)) return std::nullopt;
  if (reply->contains("error")) throw UserCodeError((*reply)["error"].get<std::string>());
  return reply;
}

Json load_user_code(const Json& request) {
  try {
    return ask_user_code(request).value();
  } catch (const UserCodeError& error) {
    throw InputError(error.what());
  }
}

}  // namespace weft
