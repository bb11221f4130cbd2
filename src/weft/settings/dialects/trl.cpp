// TRL's scripts, and the alignment handbook's. Most of their keys are weft's too.

#include <cmath>

#include "weft/base/format.h"
#include "weft/settings/dialects/tools.h"

namespace weft::dialects {
namespace {

using enum Verdict;

// clang-format off
constexpr auto trl_foreign_keys = std::to_array<ForeignKeys>({
  {needless, "mixed_precision num_machines machine_rank main_process_ip main_process_port dynamo_backend",
   "they are for `accelerate launch`, and weft starts its own processes"},
  {idle, "hub_model_revision", "hub_revision names the branch to push to"},
});

constexpr auto model_init_keys = std::to_array<ForeignKeys>({
  {needless, "trust_remote_code use_cache device_map low_cpu_mem_usage token",
   "weft loads the model itself", "false"},
});
// clang-format on

/// TRL's list of data sets. Their fractions are shares of the mixture, in which no row is repeated.
void translate_trl_datasets(Translation& job) {
  const std::optional<Entry> list = job.top.take("datasets");
  if (!list || list->value.empty()) return;
  std::vector<Source> sources;
  Numbers fractions;
  for (const Entry& item : Translation::items_of(*list)) {
    Section source = job.section_of(item);
    const SourceOptions options{.keep = source.list("columns")};
    std::ranges::move(take_load_dataset_arguments(job, item, source, options),
                      std::back_inserter(sources));
    if (const std::optional<double> fraction = source.number("fraction"))
      fractions.push_back(*fraction);
    source.refuse_the_rest();
  }
  if (job.top.take_from_file("dataset_name"))
    job.note("dataset_name has no effect: datasets is given.");
  set_sources(job, "dataset", sources, *list);
  if (fractions.empty()) return;
  if (fractions.size() != sources.size())
    job.refuse(*list, "a fraction must be given for each file or data set, or for none");
  job.set("dataset_weights", fractions, *list);
  job.set("dataset_stopping_strategy", "first_exhausted", *list);
}

/// The handbook's mixture. A weight is the share of that data set's rows that is used.
void translate_mixture(Translation& job) {
  const std::optional<Entry> entry = job.top.take("dataset_mixture");
  if (!entry) return;
  Section mixture = job.section_of(*entry);
  std::vector<Source> sources;
  const std::optional<Entry> list = mixture.take("datasets");
  if (!list) job.refuse(*entry, "it has no datasets");
  for (const Entry& item : list ? Translation::items_of(*list) : std::vector<Entry>()) {
    Section source = job.section_of(item);
    Source& found = sources.emplace_back(source.text("id"));
    if (found.name.empty()) job.add_problem(item, item.where + " has no id.");
    found.options = {.config = source.text("config"),
                     .split = take_split(job, source, "split"),
                     .keep = source.list("columns")};
    if (const std::optional<Entry> weight = source.take("weight")) {
      const double share = job.number_of(*weight).value_or(1);
      if (share < 0 || share > 1) job.refuse(*weight, "it is a share of the rows, from 0 to 1");
      if (share > 0 && share < 1) found.options.sample = share;
      if (share == 0) sources.pop_back();
    }
    source.refuse_the_rest();
  }
  mixture.rename({{"test_split_size", "eval_split"}});
  mixture.take("seed");  // weft's samples and held-out rows depend on no seed.
  mixture.refuse_the_rest();
  if (job.top.take_from_file("dataset_name"))
    job.note("dataset_name has no effect: dataset_mixture is given.");
  set_sources(job, "dataset", sources, *entry);
  job.set_default("fallback_chat_template", "chatml");
}

/// The handbook's older form: each data set's share of its first rows, and the splits of all.
void translate_mixer(Translation& job) {
  const std::optional<Entry> mixer = job.top.take("dataset_mixer");
  Names splits = job.top.list("dataset_splits");
  if (!mixer) return;
  if (!mixer->value.is_object()) return job.refuse(*mixer, "weft expects lines such as NAME: 1.0");
  if (splits.empty()) splits = {"train", "test"};
  std::vector<Source> train;
  std::vector<Source> test;
  for (const Entry& item : parts_of(*mixer)) {
    const double percent = 100 * job.number_of(item).value_or(1);
    if (percent < 0 || percent > 100 || std::abs(percent - std::round(percent)) > 1e-9)
      job.refuse(item, "weft expects a share from 0 to 1, in whole percents");
    for (const std::string& split : splits) {
      const bool trains = split.find("train") != std::string::npos;
      const std::string slice = trains && percent < 100 ? fmt::format("[:{:.0f}%]", percent) : "";
      (trains ? train : test).push_back({item.key, {.split = split + slice}});
    }
  }
  set_sources(job, "dataset", train, *mixer);
  set_sources(job, "eval_dataset", test, *mixer);
  job.set_default("fallback_chat_template", "chatml");
}

void translate_model_init_kwargs(Translation& job) {
  Section model = job.top.section("model_init_kwargs");
  for (const auto& [key, setting] : KeyPairs{{"dtype", "torch_dtype"},
                                             {"torch_dtype", "torch_dtype"},
                                             {"attn_implementation", "attn_implementation"},
                                             {"revision", "model_revision"}}) {
    const std::optional<Entry> entry = model.take(key);
    if (!entry) continue;
    job.top.take_from_file(setting);
    job.top.take_from_file(key);
    job.set(setting, entry->value, *entry);
  }
  model.drop(model_init_keys);
  model.refuse_the_rest();
}

/// TRL's own reward functions are imported from it.
void translate_rewards(Translation& job) {
  Json rewards;
  std::optional<Entry> source = job.top.take("reward_model_name_or_path");
  if (source) rewards.push_back(job.text_of(*source));
  if (const std::optional<Entry> functions = job.top.take_from_file("reward_funcs")) {
    source = functions;
    for (const Entry& item : Translation::items_of(*functions)) {
      const std::string name = job.text_of(item);
      if (name == "get_soft_overlong_punishment")
        job.refuse(item,
                   "that makes a reward function.\nCall it in a file of your own, and name "
                   "FILE.py:function");
      const bool is_trls =
          is_among(name, "accuracy_reward reasoning_accuracy_reward think_format_reward");
      rewards.push_back(is_trls ? "trl.rewards." + name : name);
    }
  }
  if (rewards.empty()) return;
  job.set("reward_funcs", rewards.size() == 1 ? rewards.front() : rewards, *source);
  job.set_default("objective", "grpo");
}

void set_lora_defaults(Translation& job) {
  const std::optional<Entry> rank = job.given("lora_rank");
  if (rank && !rank->is_flag && rank->key == "lora_r") job.set_default("use_peft", "false");
  const bool has_own_rank = rank && (rank->is_flag || rank->key != "lora_r") && rank->value != "0";
  const std::optional<bool> uses_peft = truth_of(job.word("use_peft"));
  if (!uses_peft.value_or(has_own_rank)) return;
  if (!job.given("learning_rate")) job.set_default("scale_lr_for_lora", "false");
  std::error_code ignored;
  const std::optional<Entry> model = job.given("model");
  if (model &&
      std::filesystem::exists(Path(as_shown(model->value)) / "adapter_config.json", ignored))
    return;
  job.set_defaults(
      {{"lora_alpha", "32"}, {"lora_dropout", "0.05"}, {"lora_targets", "peft-default"}});
}

}  // namespace

void settle_trainer_arguments(Translation& job) {
  if (job.word("scheduler") == "constant") {
    for (const char* key : {"warmup_steps", "warmup_ratio"}) {
      job.forget(key,
                 number_of(job.word(key)).value_or(0) > 0
                     ? "transformers' constant schedule has no warm-up; constant_with_warmup has"
                     : "");
    }
  }
  if (number_of(job.word("timeout")) > find_setting("timeout")->maximum)
    job.forget("timeout", "weft waits as long as a rank makes progress");
}

void prefer_text_column(Translation& job) {
  if (find_setting("dataset_text_field")->used_by(job.command()) && !job.given("columns") &&
      !job.given("reward_funcs"))
    job.set_default("dataset_text_field", "text");
}

void translate_trl(Translation& job) {
  translate_trl_datasets(job);
  translate_mixture(job);
  translate_mixer(job);
  translate_model_init_kwargs(job);
  translate_rewards(job);
  // For `accelerate launch`, this is the number of GPUs.
  if (const auto count = job.top.peek("num_processes");
      count && !count->is_flag && !job.top.peek("coordinator_address")) {
    if (const auto hosts = job.top.peek("num_machines"); hosts && hosts->value != "1")
      job.refuse(*hosts,
                 "weft is started on each host.\nLeave it and num_processes out, and use srun, "
                 "torchrun or coordinator_address");
    job.top.rename({{"num_processes", "nproc"}});
  }
  const std::optional<Entry> task = job.top.peek("lora_task_type");
  job.top.drop(trl_foreign_keys);
  job.top.pass_the_rest();

  settle_trainer_arguments(job);
  // That is training in pure bfloat16, without autocast.
  if (truth_of(job.word("bf16")) == false && job.word("dtype").ends_with("bfloat16"))
    job.forget("bf16");
  if (!job.given("max_steps") || job.word("max_steps") == "-1" || job.given("max_steps")->is_flag)
    job.set_default("num_train_epochs", "3");
  if (job.word("eval_strategy") == "steps" && !job.given("eval_steps"))
    job.set_default("logging_steps", "10");
  job.set_default("per_device_train_batch_size", "8");
  set_lora_defaults(job);
  // Of TRL's scripts, only the reward model's takes that type.
  if (task && task->value == "SEQ_CLS" && !job.given("objective"))
    job.set("objective", "reward", *task);
  const std::string objective = job.word("objective");
  if (objective == "reward") job.set_default("learning_rate", "1e-4");
  const std::optional<Entry> rewards = job.given("reward_funcs");
  if (objective == "grpo" || (objective.empty() && rewards && !rewards->is_flag)) return;
  job.set_defaults({{"max_length", "1024"}, {"on_long_row", "truncate"}});
  const bool may_be_sft = is_among(objective.empty() ? "auto" : objective, "auto sft") &&
                          !job.given("beta") && !job.given("teacher_model");
  if (may_be_sft) prefer_text_column(job);
  if (may_be_sft && !job.given("completion_only_loss"))
    job.set_default("assistant_only_loss", "false");
  if (objective.empty() && job.command() == Command::train && !job.given("packing"))
    job.note(
        "the file does not say which of TRL's scripts it is for, so the data decide. ORPO, SimPO "
        "and reward models need --objective.");
}

}  // namespace weft::dialects
