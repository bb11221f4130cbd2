#include "weft/settings/foreign_keys.h"

namespace weft {

// NOLINTNEXTLINE(readability-function-size): it is one table
ForeignTable common_foreign_keys() {
  using enum Verdict;
  // clang-format off
  static constexpr auto table = std::to_array<ForeignKeys>({
    // The model
    {needless, "model_class configs_to_initialize_model_class configs_to_init_model_class "
               "is_fine_tuning",
     "the model's config.json and files say what to build; model_config overrides its fields"},
    {needless, "input_shape init_input_shape q_seq_len", "weft compiles nothing for a shape"},
    {needless, "trust_remote_code", "weft runs no code that comes with a model"},
    {needless, "remove_ckpt_after_load", "weft never deletes its input"},
    {needless, "use_cache", "training uses no KV cache"},
    {lacking_for_all, "model_init_kwargs extra_configs model_parameters "
                      "state_apply_fn_kwarguments_to_model",
     "weft takes no arguments for a Python class.\nUse model, model_config, dtype and "
     "attn_mechanism", "none"},

    // LoRA
    {lacking, "rapture_config", "weft reads no such object.\nUse lora_rank and lora_targets", "false"},
    {needless, "merge_lora_rapture_parameters", "`weft export --merge` merges an adapter"},
    {lacking, "lora_target_parameters",
     "weft adapts modules.\nName the experts' modules in lora_targets, such as w1,w2,w3", "none"},
    {lacking, "lora_task_type", "weft trains language models and classifiers.\nLeave it out; objective decides it", "causal_lm seq_cls"},
    {idle, "load_in_8bit",
     "weft keeps the frozen weights as the model stores them, usually in 16 bits, which is more "
     "exact and takes twice the memory. --load_in_4bit takes half", "false"},
    {lacking_for_all, "bnb_4bit_quant_type", "weft quantizes to NF4 only.\nSet it to nf4", "nf4"},
    {needless, "bnb_4bit_quant_storage bnb_4bit_compute_dtype", "NF4 weights shard on any mesh as they are, and are dequantized to dtype"},
    {idle, "use_bnb_nested_quant bnb_4bit_use_double_quant", "NF4's scales stay float32, which takes 0.4 bits a weight more", "false"},

    // DPO
    {needless, "precompute_ref_log_probs precompute_ref_batch_size force_use_ref_model use_logits_to_keep",
     "the reference scores the pairs once, before training"},
    {needless, "disable_dropout", "only SFT and classifiers use LoRA's dropout"},
    {idle, "max_prompt_length max_target_length",
     "only max_length limits a row, as in TRL 1.0 and later", "none"},
    {lacking, "rpo_alpha", "weft adds the SFT loss as TRL 1.0 does.\nPass --loss_type sigmoid,sft, and this as the second of --loss_weights", "false"},
    {lacking, "use_weighting sync_ref_model reference_free",
     "weft compares with a fixed reference, and weighs all rows alike.\nLeave it out", "false"},
    {lacking, "cpo_alpha", "weft's SimPO adds no SFT loss.\nSet it to 0", "false"},
    {lacking, "ld_alpha", "weft's DPO weighs all of an answer's tokens alike.\nLeave it out", "true 1.0"},
    {lacking, "ref_model_init_kwargs model_adapter_name ref_adapter_name",
     "weft's reference is the starting model.\nLeave it out, or set ref_model", "none"},
    {lacking, "f_divergence_type", "weft's DPO has the usual divergence.\nSet it to reverse_kl", "reverse_kl"},
    {idle, "f_alpha_divergence_coef discopop_tau ref_model_mixup_alpha ref_model_sync_steps generate_during_eval",
     "weft's DPO has no such variant"},

    // GRPO and distillation
    {needless, "use_vllm vllm_mode vllm_model_impl vllm_enable_sleep_mode vllm_server_base_url "
               "vllm_server_host vllm_server_port vllm_server_timeout vllm_group_port vllm_device "
               "vllm_gpu_memory_utilization vllm_max_model_length vllm_tensor_parallel_size "
               "vllm_importance_sampling_correction vllm_importance_sampling_mode "
               "vllm_importance_sampling_clip_max vllm_importance_sampling_clip_min "
               "vllm_importance_sampling_cap ds3_gather_for_generation cache_implementation "
               "use_transformers_paged use_transformers_continuous_batching "
               "transformers_continuous_batching_config cast_lm_head_to_fp32",
     "weft samples with its own engine, from the weights that it trains"},
    {lacking, "generation_batch_size steps_per_generation",
     "weft samples one optimizer step's batch at a time.\nLeave it out, and use "
     "gradient_accumulation_steps or num_iterations", "none"},
    {lacking, "generation_kwargs vllm_structured_outputs_regex",
     "weft's sampler has no further options.\nUse temperature, top_p, top_k, min_p, "
     "repetition_penalty and stop", "none"},
    {lacking, "delta off_policy_mask_threshold entropy_coef use_adaptive_entropy",
     "weft's GRPO has no such term.\nLeave it out", "false"},
    {lacking, "top_entropy_quantile", "weft's GRPO trains on every sampled token.\nSet it to 1", "true 1.0"},
    {lacking, "multi_objective_aggregation",
     "weft adds the rewards up before it normalizes them.\nSet it to sum_then_normalize", "sum_then_normalize"},
    {idle, "sapo_temperature_neg sapo_temperature_pos vespo_k_pos vespo_lambda_pos vespo_k_neg "
           "vespo_lambda_neg entropy_coef_min entropy_coef_max entropy_coef_delta entropy_target",
     "weft's GRPO has no such variant"},
    {idle, "num_completions_to_print log_unique_prompts wandb_log_unique_prompts log_multimodal "
           "log_completions_hub_repo",
     "log_completions writes completions.jsonl, and report.html shows recent samples", "false"},
    {lacking, "seq_kd",
     "weft samples from the student only.\nSet it to false, and train on answers that `weft "
     "generate` got from the teacher", "false"},
    {lacking, "teacher_model_init_kwargs",
     "weft takes no arguments for a Python class.\nUse teacher_model and teacher_model_revision", "none"},

    // The data
    {needless, "dataset_num_proc preprocessing_num_workers dataset_batch_size "
               "dataloader_num_workers dataloader_pin_memory "
               "dataloader_persistent_workers dataloader_prefetch_factor",
     "weft tokenizes once on all cores, and maps the tokens from its cache"},
    {needless, "remove_unused_columns ids_to_pop_from_dataset label_names dataset_kwargs",
     "the columns say how a row is read, and `weft data` shows the result"},
    {needless, "pad_token padding_value label_pad_token_id padding_free pad_to_multiple_of is_left_padded group_by_length "
               "length_column_name",
     "weft's batches have no padding"},
    {needless, "shuffle_dataset data_seed", "shuffle and seed decide the order of the rows"},
    {lacking, "train_sampling_strategy",
     "weft takes rows at random or in order.\nLeave it out; --shuffle false keeps the order",
     "random"},
    {lacking, "dataloader_drop_last",
     "weft drops no row: an epoch ends with a smaller batch.\nSet it to false", "false"},
    {lacking, "ignore_data_skip step_start_point",
     "a run resumes at its checkpoint's own step and row.\nLeave it out, or pass the checkpoint "
     "as --model to start a new run", "false"},
    {lacking_for_all, "datasets dataset_mixture dataset_mixer dataset_splits",
     "the file is read in weft's own keys, which have no such list.\nPass --dialect trl or "
     "axolotl, or use dataset and dataset_options",
     "none"},
    {lacking_for_all, "packing_strategy",
     "weft packs whole examples by best fit.\nSet it to bfd", "bfd ffd"},
    {lacking_for_all, "truncation_mode",
     "weft keeps the start of a long row.\nSet it to keep_start", "keep_start"},
    {lacking_for_all, "train_on_inputs",
     "weft honours a row's labels.\nSet it to false; --assistant_only_loss false trains on "
     "prompts too", "false"},

    // Training and precision
    {idle, "do_train", "`weft train` trains, and `weft eval` evaluates alone", "true"},
    {lacking, "average_tokens_across_devices",
     "weft's loss is the mean over the targets of all ranks.\nSet it to true", "true"},
    {lacking, "optim_args optim_target_modules extra_optimizer_kwargs",
     "weft's optimizers take no further options.\nUse adam_beta1, adam_beta2, adam_epsilon and "
     "weight_decay", "none"},
    {lacking, "fp16",
     "weft does not compute in float16.\nPass --fp16 false, and --bf16 for 16 bits", "false"},
    {needless, "tf32 half_precision_backend fp16_opt_level fp16_backend bf16_full_eval "
               "fp16_full_eval",
     "dtype alone sets the compute precision, in training and in evaluation"},
    {needless, "full_determinism", "a run repeats bit for bit as it is"},
    {needless, "force_batch_and_gradient_accumulation_steps_calculation",
     "a step always takes total_batch_size × gradient_accumulation_steps rows"},

    // Speed and memory
    {needless, "use_liger_kernel use_liger use_liger_loss liger_kernel_config torch_compile "
               "torch_compile_backend torch_compile_mode",
     "weft's kernels are fused and compiled already"},
    {needless, "block_q block_k block_b block_k_major flash_attn_query_chunk_size "
               "flash_attn_key_chunk_size",
     "the attention kernel picks its own block sizes"},
    {needless, "loss_remat loss_re_mat",
     "the loss is always computed in blocks of loss_chunk tokens"},
    {needless, "gradient_checkpointing_kwargs",
     "weft recomputes activations itself, without PyTorch's hooks"},
    {needless, "offload_device activation_offloading torch_empty_cache_steps",
     "weft fits a job to its memory by recomputing blocks, and by offload"},
    {needless, "auto_find_batch_size", "micro_batch_size is auto unless it is given, and fits memory_limit"},

    // The mesh
    {needless, "fully_fsdp fully_sharded_data_parallel auto_shard_params do_shard_fns",
     "the built-in rules shard every weight"},
    {needless, "use_pjit_attention_force step_partition_spec", "mesh alone decides how the work is split"},
    {needless, "deepspeed fsdp fsdp_config accelerator_config accelerate_config parallelism_config fsdp_min_num_params fsdp_transformer_layer_cls_to_wrap",
     "mesh shards the model, and nothing that is named here is read"},
    {needless, "local_rank jax_distributed_config ddp_backend ddp_find_unused_parameters "
               "ddp_bucket_cap_mb ddp_broadcast_buffers ddp_static_graph ignore_bias_buffers",
     "weft joins its ranks itself, by nproc, coordinator_address, srun or torchrun"},

    // Evaluation
    {needless, "per_device_eval_batch_size eval_accumulation_steps eval_packing",
     "an evaluation's result does not depend on its batches, which micro_batch_size bounds"},
    {needless, "prediction_loss_only eval_do_concat_batches eval_use_gather_object "
               "include_for_metrics batch_eval_metrics",
     "an evaluation gives loss, perplexity and accuracy, and keeps no predictions"},
    {idle, "do_test do_predict", "`weft eval` scores the saved model on any data", "false"},
    {lacking, "eval_delay", "weft evaluates from the first interval on.\nSet it to 0", "false"},

    // Output
    {idle, "project trackio_space_id trackio_bucket_id trackio_static_space_id",
     "weft does not report to Trackio; wandb_project names the project on Weights & Biases"},
    {needless, "track_memory skip_memory_metrics include_num_input_tokens_seen "
               "include_tokens_per_second",
     "every step's memory and tokens are in metrics.jsonl"},
    {needless, "log_level log_level_replica log_on_each_node log_all_workers logging_strategy "
               "logging_first_step logging_nan_inf_filter disable_tqdm verbose debug",
     "rank 0 prints a short log, and logging_steps sets how often"},
    {needless, "save_safetensors save_on_each_node do_last_save enable_jit_checkpoint "
               "restore_callback_states_from_checkpoint",
     "rank 0 saves safetensors, also at the end and at a signal"},
    {idle, "hub_always_push", "a checkpoint is skipped while another is being pushed", "false"},
  });
  // clang-format on
  return table;
}

}  // namespace weft
