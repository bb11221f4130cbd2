#include "weft/hub/retries.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <thread>

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/base/stopwatch.h"

namespace weft {
namespace {

constexpr int most_retries = 8;
constexpr int most_retries_unreached = 2;  // Fail fast on a machine without a network.
constexpr double first_wait = 0.25;
constexpr double longest_wait = 300;  // The window of the Hub's rate limits.

/// The Hub's own header for a 429 reads `"api";r=0;t=55`: no requests left for 55 seconds.
std::optional<int64_t> requested_wait(const http::Response& response) {
  if (const auto seconds = response.number("retry-after")) return seconds;
  const std::string limit = response.header("ratelimit");
  constexpr std::string_view used_up = ";r=0;t=";
  const size_t at = limit.find(used_up);
  if (at == std::string::npos) return std::nullopt;
  return std::strtoll(limit.c_str() + at + used_up.size(), nullptr, 10);
}

std::string describe_busy_answer(const http::Response& response) {
  const std::string reason = response.header("x-error-message").substr(0, 500);
  return fmt::format("the server answered {}{}", response.status,
                     reason.empty() ? "" : " (" + reason + ")");
}

}  // namespace

ServerBusy::ServerBusy(const http::Response& response)
    : Failure(Kind::interrupted, describe_busy_answer(response)),
      seconds(requested_wait(response)) {}

void Retries::wait_after(const http::Failure& failure) {
  using Kind = http::Failure::Kind;
  if (failure.kind == Kind::untrusted) {
    fail("cannot {}: {}.\nSet SSL_CERT_FILE to your network's CA bundle.", task_, failure.what());
  }
  reached_ |= failure.kind != Kind::unreachable;
  if (failures_ >= (reached_ ? most_retries : most_retries_unreached)) {
    fail(
        "cannot {}: {}.\nCheck the network, HTTPS_PROXY and HF_ENDPOINT, and run again; "
        "downloads resume where they stopped.",
        task_, failure.what());
  }
  double seconds = std::ldexp(first_wait, failures_++);
  if (const auto* busy = dynamic_cast<const ServerBusy*>(&failure); busy && busy->seconds) {
    seconds = std::clamp(static_cast<double>(*busy->seconds), 0.0, longest_wait);
  }
  log::warn("cannot {}: {}. Trying again in {}.", task_, failure.what(), format_duration(seconds));
  const log::Activity activity(fmt::format("waiting to {}", task_));
  // Sleep in short intervals, because other ranks treat a thread that never runs as hung.
  for (const Stopwatch waited; waited.seconds() < seconds;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}

void Retries::note_progress() {
  failures_ = 0;
  reached_ = true;
}

}  // namespace weft
