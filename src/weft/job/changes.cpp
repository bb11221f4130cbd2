#include "weft/job/changes.h"

#include <set>

#include "weft/base/format.h"
#include "weft/base/redaction.h"
#include "weft/settings/setting_info.h"

namespace weft {
namespace {

std::string change(std::string_view what, std::string_view before, std::string_view after) {
  return fmt::format("{} was {}, and is {}", what, before, after);
}

/// These settings are compared through the global batch size and the step counts that they yield.
bool is_batch_or_step_setting(const std::string& key) {
  return key == "total_batch_size" || key == "gradient_accumulation_steps" || key == "max_steps" ||
         key == "num_train_epochs" || key == "warmup_steps";
}

/// A checkpoint from the Hub stores its paths without their folders.
bool is_same_value(const SettingInfo& info, const Settings& before, const Settings& after) {
  Json value = info.get(after);
  if (are_equal_in_any_order(info.get(before), value)) return true;
  if (!info.is_path) return false;
  for (Json& path : value) path = without_folder(path);
  return info.get(before) == value;
}

bool is_same_truncation(const Settings& before, const Settings& after) {
  return before.truncation.value_or(true) == after.truncation.value_or(true);
}

}  // namespace

Names changes_of_run(const RunState& saved, const RunState& now, bool dtype_is_auto) {
  Names changes;
  const bool data_differs = saved.data != now.data;
  if (data_differs) {
    changes.push_back(change("the tokenized dataset", saved.data.describe(), now.data.describe()));
  }
  // Parsing into Settings gives the default value to any setting that is newer than the checkpoint.
  const Settings before = settings_from_json(saved.settings);
  const Settings after = settings_from_json(now.settings);
  // Two methods can train on the same tokens.
  const bool has_pairs = now.has_pairs.value_or(false);
  const auto method = before.method(saved.has_pairs.value_or(has_pairs));
  if (method != after.method(has_pairs))
    changes.push_back(change("objective", method.name(), after.method(has_pairs).name()));
  for (const SettingInfo& info : all_settings()) {
    if (!info.affects_result_of(after) || is_batch_or_step_setting(info.key) ||
        info.key == "objective")
      continue;
    if (is_same_value(info, before, after)) continue;
    // Data settings matter only if the tokens differ, so files may be moved or read differently.
    if (info.affects_result && info.used_by(Command::data) && !data_differs) continue;
    if (info.key == "dtype" && dtype_is_auto) continue;
    if (info.key == "load_in_4bit" && before.load_in_4bit != true && after.load_in_4bit != true)
      continue;
    changes.push_back(change(info.key, as_shown(info.get(before)), as_shown(info.get(after))));
  }
  if (data_differs && !is_same_truncation(before, after)) {
    changes.push_back(change("truncation", as_shown(before.truncation.value_or(true)),
                             as_shown(after.truncation.value_or(true))));
  }
  if (const int64_t warmup = saved.schedule.warmup_steps; warmup != now.schedule.warmup_steps) {
    changes.push_back(
        change("warmup_steps", counted(warmup, "step"), format_count(now.schedule.warmup_steps)));
    if (before.warmup_steps == after.warmup_steps) {
      changes.back() += fmt::format(
          ", as a fraction of the run; --warmup_steps {} in place of the fraction keeps it",
          warmup);
    }
  }
  if (saved.rows_per_step != now.rows_per_step) {
    changes.push_back(change("total_batch_size × gradient_accumulation_steps",
                             format_count(saved.rows_per_step), format_count(now.rows_per_step)));
  }
  if (saved.schedule.total_steps > now.schedule.total_steps) {
    changes.push_back(change(after.max_steps ? "max_steps" : "the length by num_train_epochs",
                             counted(saved.schedule.total_steps, "step"),
                             format_count(now.schedule.total_steps)));
  }
  return changes;
}

Names explain_other_tokens(const RunState& saved, const RunState& now) {
  if (saved.data == now.data || saved.settings.contains("truncation")) return {};
  const Settings before = settings_from_json(saved.settings);
  const Settings after = settings_from_json(now.settings);
  const auto is_changed = [&](const SettingInfo& info) {
    return info.affects_result && info.used_by(Command::data) &&
           !is_same_value(info, before, after);
  };
  if (std::ranges::any_of(all_settings(), is_changed) || !is_same_truncation(before, after))
    return {};
  return {
      "an earlier release of weft saved it, and this release tokenizes some rows differently: "
      "reasoning, system prompts, marks such as \"loss\": false, special tokens in content, and "
      "BOS under chatml. CHANGELOG.md lists them",
      "if the files are unchanged, --resume_with_changes resumes with the new tokens, and the "
      "earlier release resumes with the old ones"};
}

Names changes_of_config(const Json& saved, const Json& now) {
  std::set<std::string> keys;
  for (const Json* config : {&saved, &now}) {
    for (const auto& [key, value] : config->items()) keys.insert(key);
  }
  for (const char* idle : {"_name_or_path", "transformers_version", "dtype", "torch_dtype"}) {
    keys.erase(idle);
  }
  Names changes;
  for (const std::string& key : keys) {
    const Json before = saved.value(key, Json());
    const Json after = now.value(key, Json());
    if (are_equal_in_any_order(before, after)) continue;
    changes.push_back(
        change(key + " in the model's config.json", as_shown(before), as_shown(after)));
  }
  return changes;
}

}  // namespace weft
