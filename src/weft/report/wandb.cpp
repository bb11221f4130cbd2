#include "weft/report/wandb.h"

#include "weft/base/format.h"
#include "weft/base/signals.h"
#include "weft/report/progress.h"

namespace weft {
namespace {

/// The wait is shorter after a stop signal, since a scheduler's kill may follow soon.
double patience_with_wandb() {
  const char* given = std::getenv("WANDB_FINISH_TIMEOUT");
  const double asked = given != nullptr ? std::strtod(given, nullptr) : 0;
  if (asked > 0) return asked;
  return stop_signal() != 0 ? 15 : 60;
}

}  // namespace

WandbRun::WandbRun()
    : client_("weights_and_biases.py"),
      listener_([this](const std::stop_token& stop) { listen(stop); }) {}

void WandbRun::listen(const std::stop_token& stop) {
  while (!is_over_ && !stop.stop_requested()) {
    const Json message = client_.receive(0.05).value_or(Json::object());
    if (message.contains("info")) summarize("wandb", message["info"].get<std::string>());
    if (message.contains("warning")) log::warn("{}", message["warning"].get<std::string>());
    if (message.contains("error")) {
      log::warn("the run continues without Weights & Biases: {}",
                message["error"].get<std::string>());
    }
    is_over_ = message.contains("error") || message.contains("done");
  }
}

void WandbRun::begin(const RunFacts& run) const {
  client_.send({{"name", run.name},
                {"folder", std::filesystem::absolute(run.folder)},
                {"settings", run.settings},
                {"origin", run.origin},
                {"earlier_lines", std::ranges::count(run.earlier_lines, '\n')}},
               /*seconds=*/0);
}

void WandbRun::end(const std::string& status) const {
  client_.send({{"status", status}}, /*seconds=*/0);
}

void WandbRun::wait(double most_seconds) {
  const log::Activity activity("waiting for Weights & Biases");
  const Stopwatch stopwatch;
  while (!is_over_ && stopwatch.seconds() < std::min(patience_with_wandb(), most_seconds)) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  if (is_over_) return;
  log::warn(
      "Weights & Biases did not finish within {}, so weft stopped waiting.\nmetrics.jsonl has "
      "every step. WANDB_FINISH_TIMEOUT sets the wait, within training_time.",
      format_duration(stopwatch.seconds()));
}

}  // namespace weft
