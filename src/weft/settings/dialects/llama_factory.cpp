
#include "weft/base/format.h"
#include "weft/settings/dialects/tools.h"

namespace weft::dialects {
namespace {

using enum Verdict;

// clang-format off
constexpr auto llama_factory_keys = std::to_array<ForeignKeys>({
  // What would change the result
  {lacking, "use_galore use_apollo use_badam use_adam_mini loraplus_lr_ratio",
   "weft has no such optimizer.\nLeave it out; adamw_8bit and adafactor save memory too", "false"},
  {lacking, "pissa_init use_llama_pro mixture_of_depths shift_attn use_dft_loss use_asft_loss "
            "use_eaft_loss pref_bco_weight fp8 new_special_tokens_config split_special_tokens",
   "weft has no such method.\nLeave it out", "false"},
  {lacking, "pref_ftx", "weft adds the SFT loss as TRL does.\nLeave it out, and pass --loss_type sigmoid,sft with --loss_weights", "false"},
  {lacking, "mask_history", "weft trains on all of the assistant's turns.\nLeave it out, and mark the earlier ones with \"weight\": 0", "false"},
  {lacking, "create_new_adapter ref_model_adapters ref_model_quantization_bit adapter_folder",
   "weft continues one adapter.\nMerge the earlier one with `weft export --merge`, and leave it out", "false"},
  {lacking, "freeze_trainable_modules", "weft trains whole blocks.\nSet it to all, and add --frozen_weights", "all"},
  {lacking, "freeze_extra_modules freeze_language_model tool_format", "weft has no such option.\nLeave it out", "false"},
  {lacking, "predict_with_generate", "weft generates with `weft generate`, and scores with reward_funcs.\nLeave it out", "false"},
  {lacking, "export_dir", "that is a job for `weft export`", "none"},
  {lacking_for_all, "rope_scaling", "weft scales RoPE through the model's config.\nUse --model_config rope_scaling.rope_type=yarn,rope_scaling.factor=N", "false"},
  {lacking_for_all, "quantization_method", "weft quantizes as bitsandbytes does.\nSet it to bnb", "bnb bitsandbytes"},
  {lacking_for_all, "quantization_type", "weft quantizes to NF4 only.\nSet it to nf4", "nf4"},

  // What weft does in another way
  {needless, "flash_attn use_unsloth use_unsloth_gc enable_liger_kernel use_v1_kernels use_reentrant_gc "
             "upcast_layernorm upcast_lmhead_output use_kv_cache infer_backend infer_dtype vllm_* sglang_* "
             "use_kt kt_*", "weft has its own kernels", "false"},
  {needless, "use_fast_tokenizer resize_vocab init_special_tokens low_cpu_mem_usage offload_folder "
             "quantization_device_map print_param_status",
   "weft loads the model itself, and resizes the embedding for new tokens"},
  {needless, "tokenized_path preprocessing_batch_size buffer_size data_shared_file_system "
             "ignore_pad_token_for_loss", "weft tokenizes into its own cache"},
  {needless, "ray_* resources_per_worker placement_strategy master_addr master_port", "weft starts its own ranks"},
  {needless, "plot_loss compute_accuracy include_effective_tokens_per_second",
   "report.html has the loss, the accuracy and the speed", "false"},
  {idle, "double_quantization", "NF4's scales stay float32, which takes 0.4 bits a weight more", "false"},
  {idle, "image_* video_* audio_* media_dir crop_to_patches use_audio_in_video freeze_vision_tower "
         "freeze_multi_modal_projector",
   "weft trains only a model's text side, and refuses rows with images", "false"},
  {idle, "use_swanlab swanlab_* enable_torch_profiler profiler_* eval_on_each_dataset",
   "weft reports one set of metrics, to report.html, TensorBoard and Weights & Biases", "false"},
  {idle, "max_length do_sample num_beams eval_num_beams length_penalty skip_special_tokens",
   "it is for LLaMA-Factory's generation, and cutoff_len limits a row"},
  {idle, "preserve_thinking", "the chat template decides whether earlier turns keep their reasoning", "false"},
  {idle, "export_*", "`weft export` writes the model"},
  {idle, "galore_* apollo_* badam_* pissa_* oft_* ppo_* asft_alpha eaft_alpha fp8_* module_dropout "
         "loraplus_lr_embedding reward_model*", "weft has no such method", "false"},
});
// clang-format on

/// Returns the stage.
std::string translate_stage(Translation& job) {
  Section& top = job.top;
  const std::optional<Entry> entry = top.take("stage");
  std::string stage = entry ? job.text_of(*entry) : "sft";
  const std::optional<Entry> loss = top.take("pref_loss");
  if (stage == "sft" || stage == "pt") {
    job.set_default("objective", "sft");
    if (stage == "pt") job.set_default("packing", "true");
  } else if (stage == "rm") {
    job.set("objective", "reward", *entry);
  } else if (stage == "kto") {
    job.set("objective", stage, *entry);
    top.rename({{"pref_beta", "beta"},
                {"kto_chosen_weight", "desirable_weight"},
                {"kto_rejected_weight", "undesirable_weight"}});
  } else if (stage == "dpo") {
    const std::string name = loss ? job.text_of(*loss) : "sigmoid";
    const bool has_no_reference = is_among(name, "orpo simpo");
    job.set("objective", has_no_reference ? name : stage, *entry);
    top.rename({{"pref_beta", "beta"}, {"dpo_label_smoothing", "label_smoothing"}});
    if (name == "sigmoid" && number_of(job.word("label_smoothing")) > 0) {
      job.set_default("loss_type", "cdpo");
    } else if (loss && !has_no_reference) {
      job.set("loss_type", name, *loss);
    }
  } else {
    job.refuse(
        *entry,
        "weft has the stages pt, sft, dpo, kto and rm. For reinforcement learning it has GRPO");
  }
  // LLaMA-Factory ignores those of other stages.
  for (const char* key :
       {"pref_beta", "dpo_label_smoothing", "kto_chosen_weight", "kto_rejected_weight"})
    top.take(key);
  if (job.word("objective") != "simpo") top.take_from_file("simpo_gamma");
  return stage;
}

void translate_finetuning_type(Translation& job) {
  Section& top = job.top;
  const std::optional<Entry> entry = top.take("finetuning_type");
  const std::string type = entry ? job.text_of(*entry) : "lora";
  if (!is_among(type, "lora full freeze")) job.refuse(*entry, "weft has lora, full and freeze");
  if (type == "freeze") {
    top.rename({{"freeze_trainable_layers", "trainable_layers"}});
    job.set_default("trainable_layers", "2");
  }
  top.take("freeze_trainable_layers");
  const std::optional<Entry> trained = top.take("adapter_name_or_path");
  if (trained) {
    if (job.text_of(*trained).find(',') != std::string::npos)
      job.refuse(*trained,
                 "weft continues one adapter.\nMerge the earlier ones with `weft export --merge`");
    if (type != "lora")
      job.refuse(*trained, fmt::format("finetuning_type is {}.\nSet it to lora, or merge the "
                                       "adapter first with `weft export --merge`",
                                       type));
    job.set("model", trained->value, *trained);
    top.rename({{"model_name_or_path", "base_model"}});
  }
  if (type != "lora" || trained) {
    for (const char* key : {"lora_rank", "lora_alpha", "lora_dropout", "lora_target",
                            "additional_target", "use_rslora", "use_dora"}) {
      if (!top.take_from_file(key)) continue;
      job.note(
          fmt::format("{} has no effect: {}.", key,
                      trained ? "the adapter has its own config" : "finetuning_type is " + type));
    }
    return;
  }
  job.set_default("lora_rank", "8");
  top.rename({{"additional_target", "lora_modules_to_save"}});
  if (const auto targets = top.take("lora_target"); targets && targets->value != "all")
    job.set("lora_targets", targets->value, *targets);
}

/// Most names stand for a copy of that model's own template.
void translate_template_name(Translation& job, const std::string& stage) {
  const std::optional<Entry> entry = job.top.take("template");
  const std::optional<Entry> thinking = job.top.peek("enable_thinking");
  const bool hides_thinking = job.top.truth("enable_thinking") == false;
  if (!entry || stage == "pt" || job.top.peek("chat_template")) return;
  std::string name = job.text_of(*entry);
  if (is_among(name, "gemma2 gemma3 gemma3n")) name = "gemma";
  if (name == "phi") name = "phi3";
  if (is_among(name, "chatml llama3 gemma phi3 alpaca")) {
    job.set("chat_template", name, *entry);
  } else if (is_among(name, "default empty fewshot vicuna chatml_de llama2_zh")) {
    job.refuse(*entry,
               "weft has no such template.\nPass --chat_template with chatml, llama3, gemma, phi3, "
               "alpaca or a Jinja file");
  } else {
    job.note(
        fmt::format("template is {}, for which weft uses the model's own chat template.", name));
    if (name.starts_with("qwen") || is_among(name, "smollm smollm2 yi falcon_h1 lfm2"))
      job.set("fallback_chat_template", "chatml", *entry);
    if (hides_thinking && !name.ends_with("_nothink"))
      job.set("chat_template_kwargs", {{"enable_thinking", false}}, *thinking);
  }
}

void translate_mixing(Translation& job) {
  const std::optional<Entry> entry = job.top.take("mix_strategy");
  const std::optional<Entry> shares = job.top.take("interleave_probs");
  if (!entry || entry->value == "concat") return;
  const std::string strategy = job.text_of(*entry);
  if (!is_among(strategy, "interleave_under interleave_over"))
    return job.refuse(*entry, "weft has concat, interleave_under and interleave_over");
  const std::optional<Entry> sources = job.given("dataset");
  job.set("dataset_weights",
          shares ? shares->value : Json(Numbers(sources ? sources->value.size() : 1, 1)), *entry);
  if (strategy == "interleave_under")
    job.set("dataset_stopping_strategy", "first_exhausted", *entry);
}

}  // namespace

void translate_llama_factory(Translation& job) {
  Section& top = job.top;
  top.drop_null_values();
  const std::string stage = translate_stage(job);
  translate_finetuning_type(job);
  translate_llama_factory_datasets(job, stage);
  translate_template_name(job, stage);
  translate_mixing(job);
  top.rename({{"cutoff_len", "max_length"},
              {"train_from_scratch", "from_scratch"},
              {"val_size", "eval_split"},
              {"early_stopping_steps", "early_stopping_patience"},
              {"moe_aux_loss_coef", "router_aux_loss_coef"},
              {"hf_hub_token", "hub_token"}});
  struct Switch {
    const char* key;
    const char* setting;
    const char* value;
  };
  for (const auto& [key, setting, value] : std::to_array<Switch>({
           {"train_on_prompt", "completion_only_loss", "false"},
           {"neat_packing", "packing", "true"},
           {"disable_shuffling", "shuffle", "false"},
           {"disable_gradient_checkpointing", "gradient_checkpointing", "false"},
           {"pure_bf16", "param_dtype", "bfloat16"},
           {"use_muon", "optimizer", "muon"},
       })) {
    const std::optional<Entry> entry = top.peek(key);
    if (top.truth(key) != true) continue;
    top.take_from_file(setting);
    job.set(setting, value, *entry);
  }
  if (job.word("optimizer") == "muon") job.set_default("muon_adjust_lr", "match_rms_adamw");
  if (const std::optional<Entry> bits = top.take("quantization_bit")) {
    if (bits->value != "4" && bits->value != "8") job.refuse(*bits, "weft takes 4 or 8");
    job.set(bits->value == "4" ? "load_in_4bit" : "load_in_8bit", true, *bits);
  }
  top.drop(llama_factory_keys);
  top.pass_the_rest();
  settle_trainer_arguments(job);
  job.set_defaults({{"learning_rate", "5e-5"}, {"num_train_epochs", "3"}, {"max_length", "2048"}});
  job.set_default("per_device_train_batch_size", "8");
  if (stage == "pt" && truth_of(job.word("packing")) == false)
    job.set_default("on_long_row", "truncate");
}

}  // namespace weft::dialects
