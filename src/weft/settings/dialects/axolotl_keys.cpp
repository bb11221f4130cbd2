#include "weft/settings/dialects/tools.h"

namespace weft::dialects {

ForeignTable axolotl_foreign_keys() {
  using enum Verdict;
  // clang-format off
  static constexpr auto table = std::to_array<ForeignKeys>({
    // What would change the result
    {lacking, "qat fp8 use_onebitllms gptq nvfp4_merge_aware quantization llmcompressor",
     "weft trains in bfloat16 or float32, and quantizes the frozen weights only to NF4.\nLeave it out", "false"},
    {lacking, "relora relora_steps jagged_restart_steps lisa_n_layers lr_groups lr_quadratic_warmup "
              "cosine_constant_lr_ratio loraplus_lr_ratio",
     "weft has no such optimizer or schedule.\nLeave it out", "false"},
    {lacking, "peft lora_rank_pattern lora_alpha_pattern lora_exclude_modules peft_layers_to_transform "
              "peft_layer_replication peft_trainable_token_indices peft_ensure_weight_tying",
     "weft makes no such adapter.\nLeave it out, or make the adapter with PEFT and name it as lora_model_dir", "false"},
    {lacking, "peft_init_lora_weights", "weft starts LoRA as PEFT does by default.\nLeave it out", "true"},
    {lacking, "use_eaft ebft diffusion process_reward_model dpo_use_weighting dpo_norm_loss use_pose "
              "scaling_softmax s2_attention trainer_cls liger_use_token_scaling noisy_embedding_alpha",
     "weft has no such method.\nLeave it out", "false"},
    {lacking, "min_sample_len dataset_shard_num dataset_shard_idx",
     "weft trains on all the rows that it is given.\nFilter the data first, and leave it out", "false"},
    {lacking, "default_system_message", "weft adds no system message.\nPut it in the rows, or in chat_template_jinja", "none"},
    {lacking, "added_tokens_overrides shrink_embeddings fix_untrained_tokens",
     "weft only adds tokens.\nLeave it out, and use tokens or special_tokens", "false"},
    {lacking, "num_labels", "weft's reward models give one score.\nSet it to 1", "true"},
    {lacking_for_all, "model_kwargs overrides_of_model_kwargs rope_scaling",
     "weft takes no arguments for a Python class.\nUse overrides_of_model_config", "none"},

    // What weft does in another way
    {needless, "model_type type_of_model cls_model_config base_model_config base_model_ignore_patterns "
               "tokenizer_type tokenizer_use_fast tokenizer_legacy tokenizer_use_mistral_common "
               "tokenizer_save_jinja_files is_llama_derived_model is_mistral_derived_model "
               "is_qwen_derived_model is_falcon_derived_model lora_fan_in_fan_out hf_use_auth_token "
               "model_quantization_config model_quantization_config_kwargs low_cpu_mem_usage "
               "experimental_skip_move_to_device device_map qlora_sharded_model_loading lora_on_cpu",
     "the model's own files say what to load, and how", "false"},
    {needless, "liger_* cut_cross_entropy chunked_cross_entropy* tiled_mlp* flash_attention flash_attn_* "
               "flash_optimum sdp_attention sdpa_varlen xformers_attention flex_attention flex_attn_* "
               "sage_attention eager_attention attn_implementation fused_attn_kernel large_head_attention "
               "gemma4_hybrid_attn_impl lora_mlp_kernel lora_qkv_kernel lora_o_kernel lora_embedding_kernel "
               "use_kernels use_scattermoe use_sonicmoe use_dsv4_kernels use_glm_dsa_kernels dsv4_* moe_* "
               "expert_backend experts_implementation llama4_linearized_experts unsloth_* "
               "torch_compile_options dpo_use_liger_kernel tf32 torch_compile",
     "weft has its own kernels", "false"},
    {needless, "pad_to_sequence_len batch_flattening dpo_padding_free multipack_real_batches "
               "eval_sample_packing sample_packing_* max_packed_sequence_len pretrain_multipack_* "
               "streaming_multipack_buffer_size eval_batch_size total_num_tokens",
     "weft's batches have no padding, and packing is by best fit", "false"},
    {needless, "dataset_prepared_path skip_prepare_dataset dataset_processes dataset_keep_in_memory "
               "shuffle_before_merging_datasets shuffle_merged_datasets",
     "weft tokenizes into its own cache, and shuffles each epoch"},
    {needless, "fsdp_version fsdp_final_state_dict_type dp_shard_size ddp world_size deepcompile "
               "heads_k_stride ring_attn_func expert_parallel_* use_ray ray_* resources_per_worker",
     "weft starts its own ranks, and shards over all that are left", "false"},
    {needless, "selective_checkpointing layer_offloading gpu_memory_limit max_memory gc_steps "
               "gc_collect_steps quantize_moe_experts embeddings_skip_upcast",
     "weft fits the job to its memory", "false"},
    {needless, "eot_tokens", "weft finds the end of a turn in the chat template"},
    {needless, "resize_token_embeddings_to_32x mean_resizing_embeddings",
     "any vocabulary size is fast, and new rows start at the mean", "false"},
    {needless, "auto_resume_from_checkpoints dynamic_checkpoint save_first_step",
     "the same command resumes a run, and a signal saves it", "false"},
    {needless, "vllm", "weft samples with its own engine, from the weights that it trains"},
    {idle, "strict", "weft refuses what it cannot honour", "false"},
    {idle, "bnb_config_kwargs", "weft quantizes to NF4, with float32 scales"},
    {idle, "processor_type processor_kwargs freeze_mm_modules image_size image_resize_algorithm",
     "weft trains only a model's text side, and refuses rows with images", "false"},
    {idle, "loss_watchdog_threshold loss_watchdog_patience",
     "weft warns of loss spikes, and stops only for a loss that is not finite"},
    {idle, "use_mlflow mlflow_* hf_mlflow_log_artifacts use_comet comet_* use_trackio trackio_* "
           "use_swanlab swanlab_* use_otel_metrics otel_* wandb_watch wandb_log_model wandb_run_id gradio_*",
     "weft reports only metrics, to report.html, TensorBoard and Weights & Biases", "false"},
    {idle, "do_causal_lm_eval eval_causal_lm_metrics do_bench_eval bench_* eval_table_size "
           "eval_max_new_tokens eval_sequence_len generate_samples num_generation_samples "
           "generation_* profiler_* include_tkps push_dataset_to_hub",
     "an evaluation gives loss and accuracy, and with reward_funcs scores answers", "false"},
    {idle, "max_prompt_len", "only sequence_len limits a row"},
    {idle, "relora_* jagged_restart_* lisa_* eaft_* fp8_* gptq_* loraplus_lr_embedding "
           "peft_layers_pattern torchdistx_path merge_method",
     "weft has no such method", "false"},
  });
  // clang-format on
  return table;
}

}  // namespace weft::dialects
