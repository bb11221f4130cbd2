#include "weft/job/optimizer_choice.h"

#include "weft/backend/backend.h"
#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/settings/setting_info.h"

namespace weft {
namespace {

struct KnownOptimizer {
  std::string_view name;
  std::string_view title;
  OptimizerKind kind;
  Names unused_settings;
};

const KnownOptimizer& chosen_optimizer(const OptimizerSettings& settings) {
  static const std::vector<KnownOptimizer> known{
      {"adamw", "AdamW", OptimizerKind::adamw},
      {"adamw_8bit", "8-bit AdamW", OptimizerKind::adamw_8bit},
      {"muon", "Muon", OptimizerKind::muon},
      {"lion", "Lion", OptimizerKind::lion, {"adam_epsilon"}},
      {"adafactor",
       "Adafactor",
       OptimizerKind::adafactor,
       {"adam_beta1", "adam_beta2", "adam_epsilon"}}};
  const auto found = std::ranges::find(known, settings.optimizer.name(), &KnownOptimizer::name);
  if (found == known.end()) fail("unknown optimizer {}", settings.optimizer);
  return *found;
}

}  // namespace

OptimizerOptions optimizer_options(const Settings& settings) {
  return {.kind = chosen_optimizer(settings).kind,
          .beta1 = settings.adam_beta1,
          .beta2 = settings.adam_beta2,
          .epsilon = settings.adam_epsilon,
          .weight_decay = settings.weight_decay,
          .max_grad_norm = settings.max_grad_norm,
          .seed = static_cast<uint64_t>(settings.seed),
          .muon_momentum = settings.muon_momentum,
          .muon_matches_adamw = settings.muon_adjust_lr == "match_rms_adamw",
          .compute_type = compute_type(settings)};
}

std::string_view optimizer_title(const OptimizerSettings& settings) {
  return chosen_optimizer(settings).title;
}

void warn_of_unused_optimizer_settings(const Settings& settings) {
  Names unused = chosen_optimizer(settings).unused_settings;
  if (settings.optimizer != "muon")
    unused.insert(unused.end(), {"muon_momentum", "muon_adjust_lr"});
  for (const std::string& key : unused) {
    const SettingInfo& info = *find_setting(key);
    if (info.get(settings) == info.get({})) continue;
    log::warn("{} does not use {}, which is {}. Leave it out.", optimizer_title(settings), key,
              as_shown(info.get(settings)));
  }
}

std::optional<std::string> why_optimizer_restarts(const OptimizerSettings& before,
                                                  const Settings& now) {
  if (before.optimizer != now.optimizer) {
    return fmt::format("holds the state of {}", optimizer_title(before));
  }
  // All weights share one step count for bias correction, so an unfrozen weight cannot join later.
  for (const std::string& pattern : before.frozen_weights) {
    if (std::ranges::count(now.frozen_weights, pattern) == 0) {
      return fmt::format("holds no state for the weights that '{}' froze", pattern);
    }
  }
  return std::nullopt;
}

}  // namespace weft
