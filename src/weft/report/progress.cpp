#include "weft/report/progress.h"

#include <cmath>
#include <mutex>

#include "weft/base/format.h"

namespace weft {
namespace {

constexpr double decay_per_step = 0.9;
constexpr int bar_width = 20;

std::mutex summary_mutex;
std::vector<std::pair<std::string, std::string>> summary_lines;

/// In GRPO the reward shows the progress, and the loss does not.
std::string headline(double loss, const ExtraMetrics& extra) {
  return extra.contains("reward") ? fmt::format("reward {:.3f}", extra["reward"].get<double>())
                                  : fmt::format("loss {:.4f}", loss);
}

/// `accuracy` is a classifier's.
std::string describe_scores(double loss, std::optional<double> accuracy,
                            const ExtraMetrics& extra) {
  std::string text = headline(loss, extra);
  const auto add = [&](const char* key, std::string_view form, double factor = 1) {
    if (extra.contains(key))
      text += fmt::format(fmt::runtime(form), factor * extra[key].get<double>());
  };
  if (accuracy) text += fmt::format("  accuracy {:.3f}", *accuracy);
  add("margin", "  margin {:+.3f}");
  add("rewards/margins", "  margin {:+.3f}");
  add("rewards/accuracies", "  prefers chosen {:3.0f}%", 100);
  add("completions/mean_length", "  length {:.0f}");
  if (extra.contains("reward")) add("entropy", "  entropy {:.2f}");
  add("kl", "  kl {:.3g}");
  return text;
}

}  // namespace

TrainingProgress::TrainingProgress(int64_t first_step, int64_t total_steps,
                                   std::optional<int64_t> steps_per_line)
    : first_step_(first_step), total_steps_(total_steps), steps_per_line_(steps_per_line) {
  // In a log file, an activity would add lines between the requested ones.
  if (log::is_terminal() || !steps_per_line) {
    activity_.emplace(fmt::format("working on step {}/{}", first_step, total_steps));
  }
}

bool TrainingProgress::gets_line(int64_t step) const {
  if (step == first_step_ || step == total_steps_) return true;
  if (steps_per_line_) return step % *steps_per_line_ == 0;
  return step * 10 / total_steps_ != (step - 1) * 10 / total_steps_ ||
         (!log::is_terminal() && since_line_.seconds() >= 1);
}

std::string TrainingProgress::position(int64_t step) const {
  return fmt::format("{:>{}}/{}", step, fmt::formatted_size("{}", total_steps_), total_steps_);
}

void TrainingProgress::add(const StepMetrics& update) {
  recent_steps_ = recent_steps_ * decay_per_step + 1;
  recent_tokens_ = recent_tokens_ * decay_per_step + update.tokens;
  recent_seconds_ = recent_seconds_ * decay_per_step + update.step_time;
  const double seconds_left = (total_steps_ - update.step) * seconds_per_step();
  std::string speed =
      fmt::format("{} tokens/s", format_count(std::llround(recent_tokens_ / recent_seconds_)));
  if (update.step < total_steps_) speed += fmt::format("  {} left", format_duration(seconds_left));

  if (gets_line(update.step)) {
    log::info("step {}  {}  grad_norm {:<6.3g}  lr {:.2e}  {}", position(update.step),
              describe_scores(update.loss, update.perplexity ? std::nullopt : update.accuracy,
                              update.extra),
              update.grad_norm, update.learning_rate, speed);
    since_line_.lap();
  }
  if (!activity_) return;
  if (!log::is_terminal()) {
    activity_->update(fmt::format("working on step {}/{}", update.step + 1, total_steps_));
    return;
  }
  const std::string text =
      fmt::format("{}  {}  {}", position(update.step), headline(update.loss, update.extra), speed);
  const int width = std::clamp<int>(log::terminal_width() - 2 - std::ssize(text), 0, bar_width);
  activity_->update(log::bar(static_cast<double>(update.step) / total_steps_, width) + ' ' + text);
}

std::string describe_loss(const Evaluation& result) {
  return fmt::format(
      "{}  {}on {}",
      describe_scores(result.loss, result.perplexity ? std::nullopt : result.accuracy,
                      result.extra),
      result.perplexity ? fmt::format("perplexity {:.4g}  token accuracy {:.3f}  ",
                                      *result.perplexity, *result.accuracy)
                        : "",
      result.perplexity ? counted(result.tokens, "target token")
                        : counted(result.examples, "example"));
}

void summarize(std::string_view label, std::string_view text) {
  constexpr size_t indent = 9;
  const size_t width = log::is_terminal() ? log::terminal_width() : SIZE_MAX;
  log::info("{:{}}{}", label, indent, wrap(text, indent, width));
  const std::scoped_lock lock(summary_mutex);
  summary_lines.emplace_back(label, text);
}

std::vector<std::pair<std::string, std::string>> summary_so_far() {
  const std::scoped_lock lock(summary_mutex);
  return summary_lines;
}

}  // namespace weft
