#include "weft/settings/generation_keys.h"

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/settings/settings_file.h"

namespace weft {
namespace {

void forget_unless_flags(Reading& reading, std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    if (!reading.is_flag(key)) reading.forget(key);
  }
}

bool differs_from_default(const Settings& settings, const std::string& key) {
  return find_setting(key)->get(settings) != find_setting(key)->get(Settings{});
}

/// A shell passes '\n' as two characters.
std::string unescaped(std::string_view text) {
  std::string result;
  for (size_t at = 0; at < text.size(); ++at) {
    const std::string_view pair = text.substr(at, 2);
    const bool is_escape = pair == "\\n" || pair == "\\\\";
    result += pair == "\\n" ? '\n' : text[at];
    if (is_escape) ++at;
  }
  return result;
}

void check_rewards(Reading& reading, Command command) {
  Settings& all = reading.settings;
  if (!all.reward_weights.empty() && all.reward_weights.size() != all.reward_funcs.size()) {
    reject("{} has {}, and reward_funcs names {}. Give one weight for each.",
           reading.where("reward_weights"), counted(std::ssize(all.reward_weights), "number"),
           counted(std::ssize(all.reward_funcs), "function"));
  }
  if (command != Command::eval && all.reward_funcs.empty() && all.metric_for_best_model == "reward")
    reject("{} is reward, and nothing gives one. Pass --reward_funcs.",
           reading.where("metric_for_best_model"));
  if (!all.reward_funcs.empty() && command != Command::data && is_for_tpus(all, command)) {
    reject(
        "reward_funcs needs generation, which does not run on TPUs.\nLeave it out, or score the "
        "saved model with `weft eval --device cpu`.");
  }
}

/// Only the last parts count, since a run may have been started in another folder, and records its
/// Hub data with a config and a commit.
bool name_same_data(const Names& first, const Names& second) {
  const auto last_part = [](const std::string& name) {
    return (Path(name.substr(0, name.find_first_of(":@"))) / "x").parent_path().filename();
  };
  return std::ranges::equal(first, second, {}, last_part, last_part);
}

}  // namespace

bool is_for_tpus(const Settings& settings, Command command) {
  return settings.device == "tpu" || (command == Command::plan && !settings.tpu.empty()) ||
         (!settings.prepare_only && command != Command::plan && uses_tpus(settings));
}

void forget_split_of_other_data(Reading& reading, Command command, Names trained_on) {
  if (command != Command::eval && command != Command::generate) return;
  const Settings& all = reading.settings;
  std::error_code absent;
  if (const Path file = Path(all.model) / settings_file; std::filesystem::exists(file, absent)) {
    Reading run;
    run.apply(parse_yaml_file(file), /*is_flags=*/false);
    trained_on = run.settings.dataset;
  }
  const bool is_other =
      reading.is_flag("eval_dataset") || (reading.is_flag("dataset") && !trained_on.empty() &&
                                          !name_same_data(trained_on, all.dataset));
  if (!is_other) return;
  for (const char* key : {"eval_split", "max_eval_samples"}) {
    if (reading.is_flag(key) || !differs_from_default(all, key)) continue;
    reading.notes.push_back(fmt::format("the file's {} is not applied to other data.", key));
    reading.forget(key);
  }
}

void forget_training_keys(Reading& reading, Command command) {
  if (!only_generates(command)) return;
  Settings& all = reading.settings;
  all.offload = "none";
  all.prepare_only = false;
  all.reward_funcs.clear();
  // XLA would compile a new program for each shape.
  const bool is_on_tpus = uses_tpus(all);
  if (is_on_tpus) {
    reading.notes.push_back(
        fmt::format("weft {} computes on the TPU host's CPU.", name_of(command)));
    all.device = "cpu";
  }
  if (is_on_tpus || all.answers_one_user(command)) {
    forget_unless_flags(reading, {"mesh", "nproc", "memory_limit", "coordinator_address",
                                  "num_processes", "process_id", "partition_rules", "custom_rule"});
  }
  if (command != Command::generate) {
    reading.forget("num_generations");
    reading.forget("tools");
  }
  all.ref_model.clear();
  all.teacher_model.clear();
  if (command != Command::generate || !reading.is_flag("dataset")) return;
  if (reading.is_flag("prompt") && !all.prompt.empty())
    reading.notes.push_back(fmt::format("{} has no effect: {} is given.", reading.where("dataset"),
                                        reading.where("prompt")));
  forget_unless_flags(reading, {"prompt"});
}

void combine_generation_keys(Reading& reading, Command command) {
  if (!find_setting("temperature")->used_by(command)) return;
  Settings& all = reading.settings;
  if (!only_generates(command)) check_rewards(reading, command);
  if (!only_generates(command) && all.reward_funcs.empty() && all.teacher_model.empty()) {
    if (!std::exchange(all.tools, {}).empty())
      reading.notes.emplace_back(
          "tools has no effect: without reward_funcs, nothing is generated.");
    // Older DPO files truncate answers with it.
    if (all.max_new_tokens && reading.where("max_new_tokens").ends_with("max_completion_length"))
      reading.notes.emplace_back(
          "max_completion_length has no effect: only max_length limits a row.");
    // A file may have these for `weft generate`.
    for (const char* key :
         {"max_new_tokens", "num_generations", "temperature", "top_k", "top_p", "min_p",
          "repetition_penalty", "stop", "max_num_seqs", "system_prompt", "apply_chat_template"}) {
      if (reading.is_flag(key) && find_setting(key)->used_by(command))
        reading.notes.push_back(
            fmt::format("{} has no effect: without reward_funcs, nothing is generated.", key));
    }
    return;
  }
  if (reading.has("stop") && reading.where("stop").starts_with("--"))
    std::ranges::transform(all.stop, all.stop.begin(), unescaped);
  if (all.temperature != 0) return;
  for (const char* key : {"top_k", "top_p", "min_p"}) {
    if (differs_from_default(all, key))
      reading.notes.push_back(
          fmt::format("{} has no effect at temperature 0, which takes the likeliest token.", key));
  }
  if (samples_per_prompt(all) > 1)
    reading.notes.emplace_back("at temperature 0, all samples of a prompt are the same.");
}

}  // namespace weft
