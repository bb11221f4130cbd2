#include <cmath>

#include <fmt/ranges.h>

#include "weft/base/format.h"
#include "weft/settings/dialects/tools.h"

namespace weft::dialects {
namespace {

// clang-format off
constexpr auto axolotl_trl_keys = std::to_array<ForeignKeys>({
  {Verdict::needless, "vllm_* reward_num_workers async_prefetch prefetch_depth use_data_producer "
                      "streaming_* skip_zero_advantage_batches",
   "weft samples with its own engine, between optimizer steps", "false"},
  {Verdict::lacking, "rollout_func replay_buffer_size", "weft's GRPO has no such option.\nLeave it out", "false"},
});
// clang-format on

/// Returns weft's name for the objective.
std::string translate_axolotl_method(Translation& job) {
  Section& top = job.top;
  const std::optional<Entry> scores = top.peek("reward_model");
  if (top.truth("reward_model") == true) {
    job.set("objective", "reward", *scores);
    return "reward";
  }
  const std::optional<Entry> method = top.take("rl");
  if (!method || method->value == "false") {
    job.set_default("objective", "sft");
    return "sft";
  }
  std::string name = job.text_of(*method);
  if (name == "ipo") job.set_default("loss_type", std::exchange(name, "dpo"));
  if (!is_among(name, "dpo orpo simpo kto grpo")) {
    job.refuse(*method, "weft has dpo, ipo, orpo, simpo, kto and grpo");
    top.take("trl");
    return "grpo";
  }
  job.set("objective", name, *method);
  if (name == "simpo" && !top.peek("cpo_alpha"))
    job.refuse(
        *method,
        "axolotl then adds an SFT loss by default, and weft's SimPO has none.\nSet cpo_alpha to 0");
  if (top.peek("rl_beta")) top.take("orpo_alpha");
  top.rename({{"rl_beta", "beta"},
              {"orpo_alpha", "beta"},
              {"dpo_loss_type", "loss_type"},
              {"dpo_loss_weights", "loss_weights"},
              {"dpo_label_smoothing", "label_smoothing"},
              {"kto_desirable_weight", "desirable_weight"},
              {"kto_undesirable_weight", "undesirable_weight"}});
  Section trl = top.section("trl");
  trl.drop_null_values();
  trl.drop(axolotl_trl_keys);
  trl.pass_the_rest();
  return name;
}

void translate_axolotl_adapter(Translation& job) {
  Section& top = job.top;
  const std::optional<Entry> base = top.take("base_model");
  const std::optional<Entry> adapter = top.take("adapter");
  const std::optional<Entry> trained = top.take("lora_model_dir");
  const bool continues = adapter && trained;
  if (continues) job.set("model", trained->value, *trained);
  if (base) job.set(continues ? "base_model" : "model", base->value, *base);
  if (adapter && !is_among(job.text_of(*adapter), "lora qlora"))
    job.refuse(*adapter, "weft has lora and qlora");
  if (!adapter && top.peek("lora_rank")) return;
  if (!adapter || continues) {
    Names idle;
    for (const char* key :
         {"lora_r", "lora_alpha", "lora_dropout", "lora_target_modules", "lora_target_linear",
          "lora_modules_to_save", "peft_use_dora", "peft_use_rslora"}) {
      if (top.take(key)) idle.emplace_back(key);
    }
    if (idle.empty()) return;
    job.note(fmt::format("{} {} no effect: {}.", fmt::join(idle, ", "),
                         idle.size() == 1 ? "has" : "have",
                         continues ? "lora_model_dir has its own config" : "adapter is not set"));
    return;
  }
  job.set("use_peft", true, *adapter);
  top.rename({{"peft_use_dora", "use_dora"}, {"peft_use_rslora", "use_rslora"}});
  std::optional<Entry> source = top.take_from_file("lora_target_modules");
  Names targets = source ? job.texts_of(*source) : Names();
  if (const auto all = top.peek("lora_target_linear"); top.truth("lora_target_linear") == true) {
    targets.insert(targets.begin(), "all-linear");
    source = all;
  }
  targets.empty() ? job.set_default("lora_targets", "peft-default")
                  : job.set("lora_targets", targets, *source);
}

/// axolotl accepts output_router_logits among the overrides of any model. weft would refuse it
/// there for a dense model, so it becomes the setting of that name.
void translate_config_overrides(Translation& job) {
  for (const char* key : {"overrides_of_model_config", "model_config"}) {
    std::optional<Entry> entry = job.top.take_from_file(key);
    if (!entry) continue;
    if (Json& fields = entry->value; fields.contains("output_router_logits")) {
      job.set("output_router_logits", fields["output_router_logits"], *entry);
      fields.erase("output_router_logits");
    }
    if (!entry->value.empty()) job.set("model_config", entry->value, *entry);
  }
}

void translate_axolotl_tokens(Translation& job) {
  const std::optional<Entry> source = job.top.peek("special_tokens");
  Section special = job.top.section("special_tokens");
  Names added = special.list("additional_special_tokens");
  if (const std::optional<Entry> end = special.take("eos_token")) {
    added.push_back(job.text_of(*end));
    job.set("eos_token", end->value, *end);
  }
  if (!added.empty()) job.set("add_special_tokens", added, *source);
  // clang-format off
  static constexpr auto others = std::to_array<ForeignKeys>({
    {Verdict::needless, "pad_token", "weft's batches have no padding"},
    {Verdict::idle, "bos_token unk_token", "weft keeps the tokenizer's own"},
  });
  // clang-format on
  special.drop(others);
  special.refuse_the_rest();
  job.top.rename({{"tokens", "add_tokens"}});
}

/// The names of particular models stand for copies of those models' own templates.
void translate_axolotl_template(Translation& job, bool has_chats) {
  const std::optional<Entry> jinja = job.top.take("chat_template_jinja");
  const std::optional<Entry> entry = job.top.take("chat_template");
  std::string name = entry ? job.text_of(*entry) : "jinja";
  if (name == "jinja" && jinja) return job.set("chat_template", jinja->value, *jinja);
  if (!entry || name == "tokenizer_default") return;
  if (is_template_text(name) || name.find_first_of("./") != std::string::npos)
    return job.set("chat_template", name, *entry);
  if (!has_chats) return job.note("chat_template has no effect: no data set has a chat type.");
  constexpr std::string_view fallback = "tokenizer_default_fallback_";
  const bool is_fallback = name.starts_with(fallback);
  if (is_fallback) name.erase(0, fallback.size());
  if (is_among(name, "gemma3 gemma3n")) name = "gemma";
  if (is_among(name, "phi_3 phi_35")) name = "phi3";
  if (is_among(name, "chatml llama3 gemma phi3 alpaca"))
    return job.set(is_fallback ? "fallback_chat_template" : "chat_template", name, *entry);
  if (is_among(name, "jinja metharme"))
    return job.refuse(*entry, "weft has no such template.\nGive it as chat_template_jinja");
  job.note(fmt::format("chat_template is {}, for which weft uses the model's own template.", name));
  if (name.starts_with("qwen") || name == "falcon_h1")
    job.set("fallback_chat_template", "chatml", *entry);
}

/// As in axolotl, `count` times an epoch becomes a fraction of the whole run.
void translate_times_per_epoch(Translation& job, const char* key, const char* setting) {
  const std::optional<Entry> entry = job.top.take(key);
  if (!entry) return;
  const double count = job.number_of(*entry).value_or(0);
  const double times = count * number_of(job.word("num_train_epochs")).value_or(1);
  if (times > 1 && !job.top.peek(setting)) job.set(setting, 1 / times, *entry);
}

void translate_axolotl_schedule(Translation& job) {
  Section& top = job.top;
  // weft's own names are taken here too, because the code below needs their values.
  top.rename({{"num_epochs", "num_train_epochs"},
              {"num_train_epochs", "num_train_epochs"},
              {"lr_scheduler", "scheduler"},
              {"lr_scheduler_type", "scheduler"},
              {"scheduler", "scheduler"}});
  job.set_default("scheduler", "cosine");
  if (const std::optional<Entry> ratio = top.take("cosine_min_lr_ratio")) {
    if (const std::string name = job.word("scheduler"); name.empty() || name == "cosine") {
      job.set("lr_scheduler_kwargs", {{"min_lr_rate", ratio->value}}, *ratio);
    } else {
      job.note("cosine_min_lr_ratio has no effect: the schedule is not cosine.");
    }
  }
  if (top.peek("warmup_steps")) top.take_from_file("warmup_ratio");
  if (job.word("scheduler") != "constant") job.set_default("warmup_ratio", "0.03");
  if (const std::optional<Entry> scale = top.take("embedding_lr_scale")) {
    const std::optional<Entry> rate = top.peek("learning_rate");
    job.set("embedding_learning_rate",
            job.number_of(*scale).value_or(1) * (rate ? job.number_of(*rate).value_or(0) : 0),
            *scale);
  }
  if (const auto optimizer = top.peek("optimizer"); optimizer && optimizer->value == "muon")
    job.set_default("muon_adjust_lr", "match_rms_adamw");
  translate_times_per_epoch(job, "saves_per_epoch", "save_steps");
  top.rename({{"val_set_size", "eval_split"}});
  if (job.given("eval_dataset") || top.peek("eval_dataset") || top.peek("eval_split") ||
      number_of(job.word("eval_split")) > 0) {
    translate_times_per_epoch(job, "evals_per_epoch", "eval_steps");
    if (job.given("eval_steps") || top.peek("eval_steps")) job.set_default("eval_on_start", "true");
    if (top.peek("early_stopping_patience")) job.set_default("load_best_model_at_end", "true");
    return;
  }
  for (const char* key : {"evals_per_epoch", "eval_steps", "eval_strategy", "evaluation_strategy"})
    top.take_from_file(key);
}

void translate_axolotl_batches(Translation& job) {
  Section& top = job.top;
  top.rename({{"micro_batch_size", "per_device_train_batch_size"},
              {"per_device_train_batch_size", "per_device_train_batch_size"}});
  job.set_default("per_device_train_batch_size", "1");
  if (const std::optional<Entry> batch = top.take("batch_size")) {
    const double steps = job.number_of(*batch).value_or(1) /
                         number_of(job.word("per_device_train_batch_size")).value_or(1);
    if (top.peek("gradient_accumulation_steps"))
      job.refuse(*batch, "gradient_accumulation_steps is given too.\nGive one of the two");
    job.set("gradient_accumulation_steps", std::floor(steps), *batch);
  }
  Json mesh;
  std::optional<Entry> source;
  for (const auto& [key, axis] : KeyPairs{{"dp_replicate_size", "dp"},
                                          {"tensor_parallel_size", "tp"},
                                          {"sequence_parallel_degree", "sp"},
                                          {"context_parallel_size", "sp"},
                                          {"expert_parallel_size", "ep"}}) {
    const std::optional<Entry> size = top.take(key);
    if (!size || size->value == "1") continue;
    mesh[axis] = size->value;
    source = size;
  }
  if (!source) return;
  mesh["fsdp"] = "-1";
  job.set("mesh", mesh, *source);
}

void translate_long_rows(Translation& job, const std::string& objective) {
  job.top.rename({{"sequence_len", "max_length"}, {"sample_packing", "packing"}});
  if (objective == "grpo") return job.forget("max_length");
  job.set_default("max_length", "512");
  const std::optional<Entry> strategy = job.top.take("excess_length_strategy");
  if (!strategy || strategy->value == "drop") {
    job.set_default("on_long_row", "drop");
  } else if (strategy->value != "truncate") {
    job.refuse(*strategy, "weft has drop and truncate");
  }
}

void translate_axolotl_precision(Translation& job) {
  Section& top = job.top;
  // False lets axolotl fall back on float16, for GPUs without bfloat16.
  const std::optional<Entry> bf16 = top.take_from_file("bf16");
  if (bf16 && bf16->value != "auto" && truth_of(as_shown(bf16->value)) != false)
    job.set("bf16", bf16->value == "full" ? Json("true") : bf16->value, *bf16);
  if (const auto wide = top.peek("float32"); top.truth("float32") == true)
    job.set("dtype", "float32", *wide);
  if (const auto narrow = top.peek("bfloat16"); top.truth("bfloat16") == true)
    job.set("bf16", true, *narrow);
  top.rename({{"float16", "fp16"}});
  if (const auto recompute = top.peek("gradient_checkpointing");
      recompute && as_shown(recompute->value).starts_with("offload"))
    job.set("gradient_checkpointing", true, *top.take("gradient_checkpointing"));
}

void translate_axolotl_reporting(Translation& job) {
  Section& top = job.top;
  if (const auto project = top.peek("wandb_project");
      project && !top.peek("use_wandb") && !top.peek("report_to"))
    job.set("use_wandb", true, *project);
  if (const auto board = top.peek("use_tensorboard"); top.truth("use_tensorboard") == true)
    job.set("report_to", "tensorboard", *board);
  if (const std::optional<Entry> mode = top.take("wandb_mode")) {
    job.set("env", {{"WANDB_MODE", job.text_of(*mode)}}, *mode);
  }
  top.rename({{"wandb_name", "run_name"}});
  if (top.peek("hub_model_id")) job.set_default("push_to_hub", "true");
  job.set_default("output_dir", "./model-out");
}

/// Plugins that only make axolotl faster, or that report elsewhere, change nothing.
void check_plugins(Translation& job) {
  const std::optional<Entry> plugins = job.top.take("plugins");
  if (!plugins) return;
  for (const Entry& item : Translation::items_of(*plugins)) {
    const std::string name = job.text_of(item);
    if (!is_among(
            name.substr(name.rfind('.') + 1),
            "CutCrossEntropyPlugin LigerPlugin KernelsPlugin ExpertParallelPlugin SwanLabPlugin"))
      job.refuse(item, "weft runs no plugins.\nLeave it out");
  }
}

/// One regex for the weights that none of the patterns names. In those, only .+ is a wildcard dot.
void translate_unfrozen_parameters(Translation& job) {
  const std::optional<Entry> entry = job.top.take("unfrozen_parameters");
  if (!entry || entry->value.empty()) return;
  Names patterns;
  for (const Entry& item : Translation::items_of(*entry)) {
    const std::string text = job.text_of(item);
    if (text.ends_with(']') && text.find(':', text.rfind('[')) != std::string::npos)
      job.refuse(item, "weft freezes whole tensors.\nLeave out the range of rows");
    std::string& pattern = patterns.emplace_back();
    for (size_t at = 0; at < text.size(); ++at)
      pattern += text[at] == '.' && text[at + 1] != '+' ? "\\." : text.substr(at, 1);
  }
  job.set("frozen_weights", Names{fmt::format("^(?!{})", fmt::join(patterns, "|"))}, *entry);
}

}  // namespace

void translate_axolotl(Translation& job) {
  Section& top = job.top;
  top.drop_null_values();
  const std::string objective = translate_axolotl_method(job);
  translate_axolotl_adapter(job);
  top.rename({{"revision_of_model", "model_revision"},
              {"tokenizer_config", "tokenizer"},
              {"reinit_weights", "from_scratch"},
              {"dataset_exact_deduplication", "deduplicate"}});
  translate_config_overrides(job);
  translate_axolotl_tokens(job);
  translate_axolotl_template(job, translate_axolotl_datasets(job, objective));
  if (const auto all = top.peek("train_on_inputs"); top.truth("train_on_inputs") == true)
    job.set("completion_only_loss", false, *all);
  if (const auto ordered = top.peek("curriculum_sampling");
      top.truth("curriculum_sampling") == true)
    job.set("shuffle", false, *ordered);
  translate_long_rows(job, objective);
  translate_axolotl_batches(job);
  translate_axolotl_schedule(job);
  translate_axolotl_precision(job);
  translate_axolotl_reporting(job);
  translate_unfrozen_parameters(job);
  check_plugins(job);
  top.drop(axolotl_foreign_keys());
  top.pass_the_rest();
  settle_trainer_arguments(job);
}

}  // namespace weft::dialects
