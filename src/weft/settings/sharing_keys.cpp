#include "weft/settings/sharing_keys.h"

#include <set>

#include <fmt/ranges.h>

#include "weft/base/format.h"
#include "weft/settings/setting_info.h"

namespace weft {
namespace {

void settle_report_to(Reading& reading) {
  Settings& all = reading.settings;
  std::set<std::string> chosen;
  for (const std::string& given : all.report_to) {
    const std::string name = lower_case(given);
    if (name == "all") {
      chosen.insert({"tensorboard", "wandb"});
    } else if (is_among(name, "tensorboard wandb")) {
      chosen.insert(name);
    } else if (!is_among(name, "none null false no off 0 []")) {
      reading.notes.push_back(fmt::format(
          "report_to {} has no effect: weft reports to tensorboard and wandb.", excerpt(given)));
    }
  }
  const std::optional<bool> use_wandb = std::exchange(all.use_wandb, {});
  if (use_wandb && !reading.wins("report_to", "use_wandb")) {
    if (*use_wandb) {
      chosen.insert("wandb");
    } else if (chosen.erase("wandb") > 0) {
      reading.notes.emplace_back("report_to wandb has no effect: use_wandb is false.");
    }
  }
  all.report_to.assign(chosen.begin(), chosen.end());
}

void note_idle_keys(Reading& reading, Names keys, std::string_view reason) {
  std::erase_if(keys, [&](const std::string& key) {
    return find_setting(key)->get(reading.settings) == find_setting(key)->get(Settings{});
  });
  if (keys.empty()) return;
  // run.yaml records only what took effect.
  for (const std::string& key : keys) find_setting(key)->assign(reading.settings, nullptr);
  reading.notes.push_back(fmt::format("{} {} no effect: {}.", fmt::join(keys, ", "),
                                      keys.size() == 1 ? "has" : "have", reason));
}

}  // namespace

void combine_sharing_keys(Reading& reading, Command command) {
  Settings& all = reading.settings;
  // transformers writes <HUB_TOKEN> in a token's place.
  if (all.hub_token.starts_with('<') || is_among(reading.word("hub_token"), "none true false"))
    all.hub_token.clear();
  const bool trains = command == Command::train;
  const bool uses_hub = command == Command::push ||
                        (trains && (all.push_to_hub || !is_among(all.resume, "auto never")));
  if (uses_hub && !all.hub_token.empty()) {
    setenv("HF_TOKEN", all.hub_token.c_str(), 1);
    unsetenv("HF_HUB_DISABLE_IMPLICIT_TOKEN");  // This one is explicit.
  }
  if (trains) {
    settle_report_to(reading);
    if (std::ranges::count(all.report_to, "tensorboard") == 0)
      note_idle_keys(reading, {"logging_dir"}, "report_to lacks tensorboard");
    if (std::ranges::count(all.report_to, "wandb") == 0)
      note_idle_keys(reading, {"wandb_project", "wandb_entity"}, "report_to lacks wandb");
    Names of_pushing{"hub_model_id", "hub_strategy", "hub_private_repo"};
    if (!uses_hub) of_pushing.insert(of_pushing.end(), {"hub_revision", "hub_token"});
    if (!all.push_to_hub) note_idle_keys(reading, of_pushing, "push_to_hub is false");
    if (all.push_to_hub && reading.word("hub_strategy") == "all_checkpoints")
      reading.notes.emplace_back(
          "hub_strategy all_checkpoints runs as checkpoint: the earlier ones are in the "
          "repository's history.");
  }
  all.hub_token.clear();
  if (command == Command::serve && !all.api_key.empty())
    setenv(api_key_variable, all.api_key.c_str(), 1);
  all.api_key.clear();
}

}  // namespace weft
