// EasyDeL's eLargeModel files, and its TrainingArguments as a flat mapping.

#include "weft/base/format.h"
#include "weft/settings/dialects/tools.h"

namespace weft::dialects {
namespace {

using enum Verdict;

// clang-format off
constexpr auto easydel_sections = std::to_array<ForeignKeys>({
  {needless, "actions", "the command says what to do"},
  {needless, "platform esurge", "weft has its own kernels, and its own engine for sampling"},
  {idle, "eval", "`weft serve` answers lm-eval's requests"},
  {lacking_for_all, "quantization", "weft quantizes only frozen weights.\nLeave it out, or use --load_in_4bit with LoRA", "none"},
});

constexpr auto easydel_model_keys = std::to_array<ForeignKeys>({
  {needless, "task trust_remote_code from_torch device precision verbose auto_shard_model axis_names "
             "dcn_axis_dims partition_axis use_ring_of_experts fsdp_is_ep_bound sp_is_ep_bound "
             "freq_max_position_embeddings mask_max_position_embeddings attn_mechanism attn_dtype "
             "attn_softmax_dtype kvdtype decode_attn_mechanism moe_method gradient_checkpointing "
             "operation_configs",
   "weft loads and shards the model itself, and picks its own kernels", "false"},
});

constexpr auto easydel_mixture_keys = std::to_array<ForeignKeys>({
  {needless, "batch_size cache_dir seed shuffle_buffer_size use_sharded_source use_fast_loader num_workers "
             "prefetch_* enable_caching cloud_* cache_* text_target_field tokenization",
   "weft tokenizes into its own cache, and the trainer's settings make the batches"},
});

constexpr auto easydel_trainer_keys = std::to_array<ForeignKeys>({
  {lacking, "quantization_mode frozen_parameters custom_scheduler loss_config pruning_module sparsify_module "
            "presence_penalty frequency_penalty max_loss_completion_tokens",
   "weft has no such option.\nLeave it out", "false"},
  {needless, "auto_shard_states use_grain use_data_collator offload_dataset offload_device_* grain_* "
             "low_mem_usage performance_mode init_tx tx_mu_dtype lmhead_chunksize logprob_vocab_chunk_size "
             "ref_logps_chunk_size completion_chunk_size use_esurge_generation esurge_* eval_batch_size "
             "num_of_sequences add_special_tokens trainer_prefix shuffle_seed_train resume_if_possible "
             "save_tpu_preemption_checkpoints",
   "weft plans the memory, reads the data and resumes in its own way"},
  {idle, "train_on_inputs", "as in EasyDeL, assistant_only_loss decides that"},
  {idle, "report_steps report_metrics log_grad_norms progress_bar_type weight_distribution_* "
         "process_zero_is_admin generation_* benchmark_interval benchmarks quantization_*",
   "metrics.jsonl and report.html have every step"},
});
// clang-format on

/// Each method's defaults, where they are not weft's or those of all EasyDeL's trainers.
void set_defaults_of_trainer(Translation& job, const std::string& type) {
  job.set_defaults({{"num_train_epochs", "10"},
                    {"total_batch_size", "32"},
                    {"scheduler", "constant"},
                    {"weight_decay", "0.01"},
                    {"max_grad_norm", "0"},
                    {"learning_rate", "1e-6"},
                    {"max_length", "1024"}});
  if (type == "sft")
    job.set_defaults({{"learning_rate", "2e-5"},
                      {"max_length", "4096"},
                      {"completion_only_loss", "false"},
                      {"on_long_row", "truncate"}});
  if (type == "dpo") job.set_default("max_length", "512");
  if (type == "reward")
    job.set_defaults({{"learning_rate", "5e-5"}, {"center_rewards_coefficient", "0.1"}});
  if (type == "gkd") {
    job.set_defaults({{"learning_rate", "2e-5"},
                      {"max_length", "4096"},
                      {"temperature", "0.9"},
                      {"max_new_tokens", "128"}});
  }
  if (type != "grpo" && type != "gspo") return;
  job.set_defaults({{"beta", "0.04"}, {"temperature", "0.7"}, {"top_p", "0.95"}, {"top_k", "50"}});
  if (type == "gspo") {
    job.set_defaults({{"importance_sampling_level", "sequence"},
                      {"loss_type", "grpo"},
                      {"epsilon", "3e-4"},
                      {"epsilon_high", "4e-4"}});
  }
}

double number_in(Translation& job, const Section& section, const char* key, double usual) {
  const std::optional<Entry> given = section.peek(key);
  return given ? job.number_of(*given).value_or(usual) : usual;
}

void translate_grpo_sizes(Translation& job, Section& trainer) {
  trainer.rename(
      {{"num_return_sequences", "num_generations"}, {"num_generations", "num_generations"}});
  job.set_default("num_generations", "4");
  // EasyDeL's batch counts prompts, and weft's completions.
  const double completions = number_in(job, trainer, "total_batch_size", 32) *
                             number_of(job.word("num_generations")).value_or(4);
  const std::optional<Entry> batch = trainer.take("total_batch_size");
  batch ? job.set("total_batch_size", completions, *batch)
        : job.set_default("total_batch_size", completions);
  const double prompt = number_in(job, trainer, "max_prompt_length", 512);
  // An eLargeModel file, whose trainer is a section, has another default than TrainingArguments.
  const bool is_section = &trainer != &job.top;
  const double length = number_in(job, trainer, "max_length", is_section ? 4096 : prompt + 256);
  job.set_default("max_length", fmt::to_string(length));
  job.set_default("max_new_tokens", fmt::to_string(length - prompt));
}

/// Returns the trainer's type.
std::string translate_trainer(Translation& job, Section& trainer) {
  const std::optional<Entry> entry = trainer.take("trainer_type");
  std::string type = entry ? job.text_of(*entry) : "sft";
  if (!is_among(type, "sft dpo orpo kto reward grpo gspo gkd")) {
    job.refuse(*entry, "weft has sft, dpo, orpo, kto, reward, grpo, gspo and gkd");
  } else if (entry) {
    job.set("objective", type == "gspo" ? "grpo" : type, *entry);
  }
  set_defaults_of_trainer(job, type);
  trainer.rename({{"save_directory", "output_dir"},
                  {"clip_grad", "max_grad_norm"},
                  {"log_steps", "logging_steps"},
                  {"evaluation_steps", "eval_steps"},
                  {"shuffle_train_dataset", "shuffle"},
                  {"training_time_limit", "training_time"},
                  {"aux_loss_enabled", "output_router_logits"},
                  {"wandb_name", "run_name"}});
  // Here it counts optimizer steps, and weft's setting counts batches, as it did in 2024.
  if (const std::optional<Entry> steps = trainer.take("max_training_steps")) {
    const double batches = job.number_of(*steps).value_or(1) *
                           number_in(job, trainer, "gradient_accumulation_steps", 1);
    job.set("max_training_steps", batches, *steps);
  }
  if (is_among(type, "grpo gspo")) translate_grpo_sizes(job, trainer);
  trainer.drop(easydel_trainer_keys);
  return type;
}

void translate_easydel_models(Translation& job) {
  Section& top = job.top;
  for (const auto& [key, setting] : KeyPairs{{"model", "model"},
                                             {"reference_model", "ref_model"},
                                             {"teacher_model", "teacher_model"},
                                             {"reward_model", "reward_funcs"}}) {
    const std::optional<Entry> entry = top.take_from_file(key);
    if (!entry) continue;
    if (!entry->value.is_object()) {
      job.set(setting, entry->value, *entry);
      continue;
    }
    Section model = job.section_of(*entry);
    model.rename({{"name_or_path", setting}});
    if (entry->key == "model") model.rename({{"tokenizer", "tokenizer"}});
    if (const auto labels = model.peek("extra_kwargs");
        labels && labels->value == Json{{"num_labels", "1"}})
      model.take("extra_kwargs");
    model.drop(easydel_model_keys);
    model.refuse_the_rest();
  }
  Section loader = top.section("loader");
  loader.rename({{"dtype", "dtype"}, {"param_dtype", "param_dtype"}});
  Section sharding = top.section("sharding");
  if (const std::optional<Entry> sizes = sharding.take("axis_dims")) {
    const Json& all = sizes->value;
    if (all.is_array() && all.size() == 5) {
      job.set("mesh",
              {{"dp", all[0]}, {"fsdp", all[1]}, {"ep", all[2]}, {"tp", all[3]}, {"sp", all[4]}},
              *sizes);
    } else {
      job.refuse(*sizes, "weft expects five sizes: dp, fsdp, ep, tp and sp");
    }
  }
  Section config = top.section("base_config");
  Section values = config.section("values");
  for (Section* section : {&loader, &sharding, &config, &values}) {
    section->drop(easydel_model_keys);
    section->refuse_the_rest();
  }
}

void translate_easydel_mixture(Translation& job) {
  Section mixture = job.top.section("mixture");
  if (const std::optional<Entry> list = mixture.take("informs")) {
    std::vector<Source> sources;
    for (const Entry& item : Translation::items_of(*list)) {
      Section source = job.section_of(item);
      SourceOptions options;
      if (const std::string field = source.text("content_field");
          !field.empty() && !is_among(job.word("objective"), "dpo orpo kto reward grpo")) {
        const char* column = is_among(field, "messages conversations chosen") ? "messages" : "text";
        options = {.rename = {{column, field}}, .keep = {column}};
      }
      if (const std::optional<double> rows = source.number("num_rows"))
        options.split = fmt::format(
            "{}[:{:.0f}]", SplitSlice::parse(take_split(job, source, "split")).name, *rows);
      if (const auto config = source.take("dataset_split_name"))
        source.override_in_file({.key = "name", .where = config->where, .value = config->value});
      std::ranges::move(take_load_dataset_arguments(job, item, source, options, "type"),
                        std::back_inserter(sources));
      source.refuse_the_rest();
    }
    set_sources(job, "dataset", sources, *list);
  }
  mixture.rename({{"streaming", "dataset_streaming"}, {"pack_tokens", "packing"}});
  mixture.drop(easydel_mixture_keys);
  mixture.refuse_the_rest();
}

}  // namespace

void translate_easydel(Translation& job) {
  Section& top = job.top;
  top.drop_null_values();
  std::string type;
  if (top.peek("trainer")) {
    Section trainer = top.section("trainer");
    trainer.drop_null_values();
    trainer.take_flags_of(top);
    type = translate_trainer(job, trainer);
    trainer.pass_the_rest();
  } else {
    type = translate_trainer(job, top);
  }
  translate_easydel_models(job);
  translate_easydel_mixture(job);
  top.drop(easydel_sections);
  top.pass_the_rest();
  if (type == "sft") prefer_text_column(job);
}

}  // namespace weft::dialects
