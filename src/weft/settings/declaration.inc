// Every setting, declared once: WEFT_SETTING(type, key, default, fields of SettingInfo…).
// Parsing, checks, --help, run.yaml and docs/settings.md all come from this list.
// clang-format off

// Model
WEFT_SETTING(std::string, model, "", .commands = everywhere | in_push, .affects_result = true,
  .is_path = true, .aliases = {"model_name_or_path", "model_huggingface_repo_id"},
  .help = "Hub id, folder, checkpoint, adapter or `.easy` file; a bare config.json trains from scratch")
WEFT_SETTING(std::string, model_revision, "", .commands = everywhere, .affects_result = true,
  .belongs_to = "model", .shown_default = "main", .help = "the Hub branch, tag or commit; for a `.easy` file, of `base_model`")
WEFT_SETTING(std::string, base_model, "", .commands = everywhere | in_push, .affects_result = true,
  .is_path = true, .belongs_to = "model",
  .help = "Hub id, folder or config.json that gives a `.easy` file its config and tokenizer; or an adapter's base, in place of the one that it names")
WEFT_SETTING(std::string, checkpoint_path, "", .commands = everywhere, .is_path = true,
  .aliases = {"ckpt_path"}, .belongs_to = "model",
  .help = "the weights to start from; sets `model`, which for a `.easy` file becomes `base_model`")
WEFT_SETTING(std::optional<bool>, interleaved_rotary, {}, .commands = everywhere,
  .affects_result = true, .belongs_to = "model", .shown_default = "auto",
  .help = "true for a `.easy` file from before 2023-10-30, whose q and k are interleaved")
WEFT_SETTING(ConfigFields, model_config, {}, .commands = everywhere, .affects_result = true,
  .help = "overrides of config.json, such as rope_theta=1e6; the output carries them")
WEFT_SETTING(std::string, tokenizer, "", .commands = everywhere, .affects_result = true,
  .is_path = true, .aliases = {"tokenizer_name"}, .shown_default = "the model's",
  .help = "Hub id or folder; rows of input_ids need none")
WEFT_SETTING(std::string, tokenizer_revision, "", .commands = everywhere, .affects_result = true,
  .belongs_to = "tokenizer", .shown_default = "main",
  .help = "the Hub branch, tag or commit of `tokenizer`")
WEFT_SETTING(std::string, chat_template, "", .commands = everywhere, .affects_result = true,
  .is_path = true, .aliases = {"chat_template_path"}, .shown_default = "the tokenizer's",
  .help = "a Jinja file, Jinja text, or chatml; the output carries it")
WEFT_SETTING(ConfigFields, chat_template_kwargs, {}, .commands = with_data | in_generate,
  .affects_result = true,
  .help = "variables for the chat template, such as enable_thinking=false; a row's column of this name wins")
WEFT_SETTING(std::string, chat_template_time, "", .commands = with_data | in_generate,
  .affects_result = true, .shown_default = "the run's first day",
  .help = "what a template's `strftime_now` gives, such as 2025-07-26 or 2025-07-26T09:30:00")
WEFT_SETTING(Names, add_tokens, {}, .commands = with_data, .affects_result = true,
  .help = "new tokens; the embedding grows for them, and the output carries the new tokenizer")
WEFT_SETTING(Names, add_special_tokens, {}, .commands = with_data, .affects_result = true,
  .help = "the same for markers, such as one that ends a turn")
WEFT_SETTING(std::string, eos_token, "", .commands = with_data | in_generate, .affects_result = true,
  .shown_default = "the tokenizer's",
  .help = "the token that ends a text, and at which the trained model stops; the output's tokenizer names it")
WEFT_SETTING(std::string, cache_dir, "", .commands = everywhere | in_doctor, .is_path = true,
  .shown_default = "huggingface_hub's, and ~/.cache/weft",
  .help = "where downloads and tokenized data are kept")
WEFT_SETTING(ByteSize, cache_limit, ByteSize{20'000'000'000}, .commands = with_data,
  .shown_default = "20GB",
  .help = "past this size, the tokenized data and rows from Python that were used longest ago are removed")
WEFT_SETTING(bool, clear_cache, false, .commands = in_doctor,
  .help = "remove the tokenized data and rows from Python that no run is using")

// Data
WEFT_SETTING(Names, dataset, {}, .commands = with_data, .affects_result = true,
  .is_path = true, .aliases = {"dataset_name"},
  .help = "files, globs, folders, `save_to_disk` folders or Hub ids, one after the other")
WEFT_SETTING(Numbers, dataset_weights, {}, .commands = with_data, .affects_result = true,
  .minimum = 1e-9, .maximum = 1e9, .belongs_to = "dataset", .shown_default = "their sizes",
  .help = "each source's share of the examples, such as 3,1; smaller sources repeat")
WEFT_SETTING(std::string, dataset_config, "", .commands = with_data, .affects_result = true,
  .aliases = {"dataset_config_name"}, .shown_default = "the data set's default",
  .help = "the config of a Hub data set; `ID:CONFIG@REVISION` gives one source its own")
WEFT_SETTING(std::string, dataset_train_split, "", .commands = with_data, .affects_result = true,
  .shown_default = "train", .help = "the split of `dataset`, where it has splits")
WEFT_SETTING(std::string, dataset_test_split, "", .commands = with_loss,
  .shown_default = "for `eval_dataset` test, else validation",
  .help = "the split to evaluate on, of `eval_dataset` or else of `dataset`")
WEFT_SETTING(Names, eval_dataset, {}, .commands = with_data, .is_path = true,
  .help = "sources that `eval` reads in place of `dataset`, and `train` evaluates on; their files are not trained on")
WEFT_SETTING(double, eval_split, 0, .commands = with_data, .affects_result = true, .minimum = 0,
  .maximum = 1e15, .aliases = {"test_split_size"},
  .help = "examples of `dataset` to hold out for evaluation; below 1, a fraction")
WEFT_SETTING(Mapping, columns, {}, .commands = with_data, .affects_result = true,
  .shown_default = "detected",
  .help = "the file's names for weft's columns, such as prompt=question,completion=answer")
WEFT_SETTING(std::string, dataset_text_field, "", .commands = with_data, .stands_for = "columns",
  .help = "sets `columns` to text=this, but for files of chats, as in TRL")
WEFT_SETTING(std::string, sample_by, "document", .commands = with_data, .affects_result = true,
  .choices = {"document", "paragraph", "line"}, .help = "what a row is in a text file")
WEFT_SETTING(std::string, on_bad_row, "error", .commands = with_data,
  .choices = {"error", "skip"}, .help = "skipped rows are counted")
WEFT_SETTING(std::optional<int64_t>, max_train_samples, {}, .commands = with_data,
  .affects_result = true, .minimum = 1, .shown_default = "all",
  .help = "read only so many rows of `dataset`")
WEFT_SETTING(bool, dataset_streaming, false, .commands = in_train | in_data, .aliases = {"streaming"},
  .help = "with `max_steps`, download and read only the first rows, as many as the run trains on; `shuffle` is then false unless given")
WEFT_SETTING(std::optional<int64_t>, max_eval_samples, {}, .commands = with_loss,
  .minimum = 1, .shown_default = "all",
  .help = "evaluate on only so many rows")
WEFT_SETTING(bool, overwrite_cache, false, .commands = with_data,
  .help = "tokenize again, though the cache has the tokens")
WEFT_SETTING(std::optional<int64_t>, max_length, {}, .commands = with_data, .affects_result = true,
  .minimum = 0, .spellings = {{"0", "none null"}}, .aliases = {"max_sequence_length", "max_seq_length"},
  .shown_default = "the model's context length, at most 2048",
  .help = "text and unlabelled token rows are split here, and with `truncation` other rows are cut; 0 or null is the model's context length")
WEFT_SETTING(std::optional<bool>, truncation, {}, .commands = with_data, .belongs_to = "max_length",
  .shown_default = "true if `max_length` is given",
  .help = "cut chats, completions and pairs at `max_length`; false keeps them whole, up to the model's context length")
WEFT_SETTING(bool, packing, false, .commands = with_data, .affects_result = true,
  .help = "a row is a `max_length` bin of whole examples, which do not see each other")
WEFT_SETTING(bool, assistant_only_loss, true, .commands = with_data, .affects_result = true,
  .help = "false also trains on the other turns of a chat")
WEFT_SETTING(std::optional<bool>, completion_only_loss, {}, .commands = with_data,
  .shown_default = "true",
  .help = "false also trains on a completion's prompt. It sets `assistant_only_loss` too; of the two, true wins")
WEFT_SETTING(bool, shuffle, true, .commands = in_train, .affects_result = true,
  .help = "take the rows in a new order each epoch")
WEFT_SETTING(int64_t, seed, 42, .commands = with_model, .affects_result = true, .minimum = 0,
  .help = "for the order of rows, initial weights and sampling")

// Updates
WEFT_SETTING(int64_t, total_batch_size, 8, .commands = in_train, .affects_result = true,
  .minimum = 1, .maximum = 1e9, .help = "rows over all processes")
WEFT_SETTING(std::optional<int64_t>, per_device_train_batch_size, {}, .commands = in_train,
  .minimum = 1, .maximum = 1e5, .stands_for = "total_batch_size",
  .help = "sets `total_batch_size` to this × dp × fsdp")
WEFT_SETTING(int64_t, gradient_accumulation_steps, 1, .commands = in_train, .affects_result = true,
  .minimum = 1, .maximum = 1e9,
  .help = "rows per update = this × `total_batch_size`; only that product matters")
WEFT_SETTING(double, num_train_epochs, 1, .commands = in_train, .affects_result = true,
  .minimum = 0, .maximum = 1e9, .help = "passes over the data; may be a fraction")
WEFT_SETTING(std::optional<int64_t>, max_steps, {}, .commands = in_train, .affects_result = true,
  .minimum = -1,
  .help = "updates; wins over `num_train_epochs` unless it is -1, and repeats the data if it must")
WEFT_SETTING(std::optional<int64_t>, max_training_steps, {}, .commands = in_train, .minimum = -1,
  .stands_for = "max_steps",
  .help = "as in EasyDeL, the most batches: sets `max_steps` to this ÷ `gradient_accumulation_steps`, and the run ends sooner if `num_train_epochs` does")

// Optimizer
WEFT_SETTING(std::string, optimizer, "adamw", .commands = in_train, .affects_result = true,
  .choices = {"adamw", "lion", "adafactor"},
  .spellings = {{"adamw", "adamw_torch adamw_torch_fused adamw_torch_xla adamw_torch_npu_fused "
                          "adamw_apex_fused adamw_hf paged_adamw_32bit adamw_8bit adamw_bnb_8bit "
                          "paged_adamw_8bit adamw_torch_8bit adamw_torch_4bit"},
                {"lion", "lion_32bit paged_lion_32bit lion_8bit paged_lion_8bit"}},
  .aliases = {"optim"}, .help = "transformers' names, such as adamw_torch_fused, work too")
WEFT_SETTING(std::optional<double>, learning_rate, {}, .commands = in_train, .affects_result = true,
  .minimum = 0, .shown_default = "2e-5; LoRA 2e-4, DPO 1e-6, both 1e-5, from scratch 6e-4", .help = "the highest rate")
WEFT_SETTING(double, learning_rate_end, 0, .commands = in_train, .affects_result = true,
  .minimum = 0, .help = "the rate that the schedule decays to")
WEFT_SETTING(std::string, scheduler, "linear", .commands = in_train, .affects_result = true,
  .choices = {"linear", "cosine", "constant", "wsd"},
  .spellings = {{"linear", "warm_up_linear"}, {"cosine", "warm_up_cosine cosine_with_min_lr"},
                {"constant", "none constant_with_warmup"}, {"wsd", "warmup_stable_decay"}},
  .aliases = {"lr_scheduler_type"},
  .help = "what follows the warm-up; transformers' and EasyDeL's names work too")
WEFT_SETTING(double, warmup_steps, 0, .commands = in_train, .affects_result = true,
  .minimum = 0, .maximum = 1e15, .help = "updates of warm-up; below 1, a fraction of all updates")
WEFT_SETTING(std::optional<double>, warmup_ratio, {}, .commands = in_train,
  .minimum = 0, .below = 1, .stands_for = "warmup_steps",
  .help = "sets `warmup_steps` to a fraction")
WEFT_SETTING(std::optional<double>, decay_steps, {}, .commands = in_train, .affects_result = true,
  .minimum = 0, .maximum = 1e15, .shown_default = "0.1",
  .help = "the last updates of wsd, in which the rate decays; below 1, a fraction of all updates")
WEFT_SETTING(ConfigFields, lr_scheduler_kwargs, {}, .commands = in_train, .affects_result = true,
  .help = "transformers' options of the schedule, such as min_lr_rate=0.1 or decay_type=linear")
WEFT_SETTING(double, weight_decay, 0, .commands = in_train, .affects_result = true, .minimum = 0,
  .help = "none on norms and biases")
WEFT_SETTING(double, max_grad_norm, 1, .commands = in_train, .affects_result = true, .minimum = 0,
  .spellings = {{"0", "none null"}}, .help = "0 or null turns clipping off")
WEFT_SETTING(double, adam_beta1, 0.9, .commands = in_train, .affects_result = true,
  .minimum = 0, .below = 1, .help = "decay of the gradient's mean")
WEFT_SETTING(double, adam_beta2, 0.999, .commands = in_train, .affects_result = true,
  .minimum = 0, .below = 1, .help = "decay of the gradient's mean square")
WEFT_SETTING(double, adam_epsilon, 1e-8, .commands = in_train, .affects_result = true,
  .minimum = 1e-30, .help = "added to the denominator")
WEFT_SETTING(Names, frozen_weights, {}, .commands = in_train, .affects_result = true,
  .is_regex = true, .help = "regexes; weights whose names they match are not trained")

// LoRA
WEFT_SETTING(std::optional<int64_t>, lora_rank, {}, .commands = in_train, .affects_result = true,
  .minimum = 0, .maximum = 65536, .aliases = {"lora_r"}, .shown_default = "0, or the adapter's",
  .help = "above 0, trains a LoRA adapter of this rank, and leaves the model's weights as they are")
WEFT_SETTING(std::optional<bool>, use_peft, {}, .commands = in_train, .affects_result = true,
  .help = "true turns LoRA on, at rank 16 unless `lora_rank` is given; false turns it off")
WEFT_SETTING(std::optional<double>, lora_alpha, {}, .commands = in_train, .affects_result = true,
  .minimum = 1e-9, .maximum = 1e9, .shown_default = "2 × rank", .help = "the adapter's term is scaled by this ÷ rank")
WEFT_SETTING(std::optional<bool>, use_rslora, {}, .commands = in_train, .affects_result = true,
  .shown_default = "false", .help = "divide by the rank's square root instead")
WEFT_SETTING(std::optional<double>, lora_dropout, {}, .commands = in_train, .affects_result = true,
  .minimum = 0, .below = 1, .shown_default = "0, or the adapter's",
  .help = "the share of the adapter's inputs that training drops")
WEFT_SETTING(Names, lora_targets, {}, .commands = in_train, .affects_result = true, .is_regex = true,
  .aliases = {"lora_target_modules"}, .shown_default = "all-linear",
  .help = "the modules to adapt: ends of their names, such as q_proj,v_proj, or regexes for whole names")
WEFT_SETTING(Names, lora_modules_to_save, {}, .commands = in_train, .affects_result = true,
  .aliases = {"modules_to_save"}, .help = "modules to train whole beside the adapter, such as embed_tokens,lm_head")
WEFT_SETTING(std::optional<bool>, load_in_4bit, {}, .commands = with_model | saving, .affects_result = true,
  .shown_default = "false; true for an adapter that was trained so",
  .help = "hold the blocks' frozen matrices as NF4; `export` writes the values that they then have")

// Loss
WEFT_SETTING(std::string, objective, "auto", .commands = with_data, .affects_result = true,
  .choices = {"auto", "sft", "dpo"},
  .help = "auto is dpo for rows with `chosen` and `rejected`; sft learns their chosen answers")
WEFT_SETTING(std::optional<double>, beta, {}, .commands = with_loss, .affects_result = true,
  .minimum = 1e-9, .maximum = 1e9, .aliases = {"dpo_beta"}, .shown_default = "0.1",
  .help = "DPO's rewards are this × the log-ratios; a higher one stays nearer to the reference")
WEFT_SETTING(std::string, loss_type, "auto", .commands = with_loss, .affects_result = true,
  .choices = {"auto", "sigmoid", "hinge", "ipo", "nll"}, .spellings = {{"nll", "chunked_nll"}},
  .help = "auto is sigmoid for pairs, and the next-token loss, nll, for other rows")
WEFT_SETTING(std::string, ref_model, "", .commands = with_loss, .affects_result = true, .is_path = true,
  .aliases = {"ref_model_name_or_path"}, .shown_default = "the model that the run starts from",
  .help = "DPO's reference; it needs the model's tokenizer")
WEFT_SETTING(double, label_smoothing_factor, 0, .commands = with_loss, .affects_result = true,
  .minimum = 0, .below = 1, .help = "the share of each target that is spread over the vocabulary")
WEFT_SETTING(double, z_loss, 0, .commands = with_loss, .affects_result = true, .minimum = 0,
  .help = "adds this × logsumexp² to each target's loss, which keeps the logits small")
WEFT_SETTING(std::optional<bool>, output_router_logits, {}, .commands = with_loss,
  .affects_result = true, .shown_default = "the model's",
  .help = "add the balance loss of a mixture of experts")
WEFT_SETTING(std::optional<double>, router_aux_loss_coef, {}, .commands = with_loss,
  .affects_result = true, .minimum = 0, .shown_default = "the model's",
  .help = "the weight of the balance loss; giving it turns that loss on")

// Computation
WEFT_SETTING(std::string, device, "auto", .commands = with_model | launched,
  .choices = {"auto", "cpu", "cuda", "tpu"}, .spellings = {{"auto", "none"}, {"cuda", "gpu"}},
  .aliases = {"backend"}, .help = "where to compute; auto takes a GPU or a TPU where there is one")
WEFT_SETTING(std::optional<bool>, use_cpu, {}, .commands = with_model | launched,
  .aliases = {"no_cuda"}, .stands_for = "device", .help = "sets `device` to cpu; false leaves it as it is")
WEFT_SETTING(std::string, dtype, "auto", .commands = with_model | saving, .affects_result = true,
  .choices = {"auto", "float32", "bfloat16"}, .spellings = float_spellings(),
  .help = "the type of the products; auto is bfloat16 where the device multiplies it natively. For `export`, the same as `save_dtype`")
WEFT_SETTING(std::optional<bool>, bf16, {}, .commands = with_model | saving, .stands_for = "dtype",
  .help = "sets `dtype` to bfloat16, or if false to float32")
WEFT_SETTING(std::string, torch_dtype, "", .commands = with_model,
  .choices = {"auto", "float32", "bfloat16", "float16"}, .spellings = float_spellings(),
  .stands_for = "dtype", .help = "sets `dtype`, unless that or `bf16` is given")
WEFT_SETTING(std::string, param_dtype, "float32", .commands = in_train, .affects_result = true,
  .choices = {"float32", "bfloat16"}, .spellings = float_spellings(),
  .help = "the type that weights are kept in; bfloat16 rounds each update stochastically")
WEFT_SETTING(std::string, attn_mechanism, "auto", .commands = with_model,
  .choices = {"auto", "flash", "ring", "vanilla"},
  .spellings = {{"auto", "none sdpa flex_attention cudnn"},
                {"flash", "splash flash_attention_2 flash_attention_3 flash_attention_4 "
                          "kernels-community/flash-attn kernels-community/flash-attn2 "
                          "kernels-community/flash-attn3 kernels-community/vllm-flash-attn3"},
                {"ring", "local_ring wise_ring"}, {"vanilla", "normal sharded_vanilla eager"}},
  .aliases = {"attn_implementation"},
  .help = "flash works block by block, ring also passes keys along sp, vanilla holds all scores")
WEFT_SETTING(std::optional<bool>, use_flash_attention, {}, .commands = with_model,
  .aliases = {"use_flash_attention_2"}, .stands_for = "attn_mechanism",
  .help = "sets `attn_mechanism` to flash; false leaves it as it is")
WEFT_SETTING(std::optional<int64_t>, micro_batch_size, {}, .commands = with_loss,
  .minimum = 1, .maximum = 1e9, .shown_default = "auto",
  .help = "most rows that a process holds at once; auto is up to 2048 tokens, on a GPU 16384, or fewer to fit `memory_limit`")
WEFT_SETTING(std::optional<Recompute>, gradient_checkpointing, {}, .commands = in_train,
  .shown_default = "auto",
  .help = "true or nothing_saveable runs each block again going backward, to save memory; false and checkpoint_dots recompute only norms and activations, which a GPU keeps if they fit; everything_saveable recomputes nothing; auto recomputes as few blocks as memory allows, or on a CPU all of them with `load_in_4bit` and no `memory_limit`")
WEFT_SETTING(std::optional<int64_t>, loss_chunk, {}, .commands = with_loss,
  .minimum = 1, .maximum = 1e9, .shown_default = "auto",
  .help = "most tokens whose logits are held at once; auto is 512, on a GPU 4096, or fewer to fit `memory_limit`")
WEFT_SETTING(std::optional<ByteSize>, memory_limit, {}, .commands = with_loss,
  .spellings = {{"auto", "false no off 0 0.0 -1 true yes on"}}, .shown_default = "a process's share of what is free",
  .help = "what each process must fit in, such as 3GB, on its GPU if it has one; `auto` settings follow it")
WEFT_SETTING(std::string, offload, "auto", .commands = with_loss,
  .choices = {"auto", "none", "optimizer", "all"},
  .spellings = {{"none", "false no off null"}, {"optimizer", "true yes on"}, {"all", "cpu"}},
  .help = "keep the optimizer's state, or the weights too, in the host's memory and not the GPU's; auto does if nothing else fits")
WEFT_SETTING(std::optional<int64_t>, devices, {}, .commands = in_plan, .minimum = 1, .maximum = 16384,
  .shown_default = "the processes of `nproc` or `mesh`, on this machine",
  .help = "plan for so many accelerators, and rank their meshes")
WEFT_SETTING(std::string, gpu, "", .commands = in_plan, .choices = card_keys(),
  .help = "plan for GPUs of this kind, with their memory and speed")
WEFT_SETTING(std::string, tpu, "", .commands = in_plan,
  .help = "plan for this TPU slice, such as v3-8 or v5e-16, with its devices, memory and speed")
WEFT_SETTING(bool, profile, false, .commands = in_train,
  .help = "at the end, print where an update's time goes, by kernel and by collective")

// Mesh
WEFT_SETTING(MeshSizes, mesh, all_along_fsdp, .commands = with_loss,
  .aliases = {"sharding_array", "sharding_axis_dims"}, .shown_default = "1,-1,1,1",
  .help = "the ranks along dp, fsdp, tp and sp; one may be -1 for the rest, and sp may be left out")
WEFT_SETTING(PartitionRules, partition_rules, {}, .commands = with_loss,
  .shown_default = "built in",
  .help = "how weights are stored: a list of `[regex, [axes or null for each dimension]]`")
WEFT_SETTING(PartitionRules, custom_rule, {}, .commands = with_loss,
  .stands_for = "partition_rules",
  .help = "`partition_rules` for which EasyDeL's names, and so its order of dimensions, come first")
WEFT_SETTING(bool, print_sharding, false, .commands = with_loss,
  .help = "list each weight with its rule and its piece")

// Launch
WEFT_SETTING(int64_t, nproc, 1, .commands = launched, .minimum = 1, .maximum = 1024,
  .shown_default = "one for each GPU, unless a launcher does that; else 1", .help = "processes to start on this host")
WEFT_SETTING(std::string, coordinator_address, "", .commands = launched, .is_per_host = true,
  .shown_default = "from srun or torchrun", .help = "process 0's host and a free port on it")
WEFT_SETTING(std::optional<int64_t>, num_processes, {}, .commands = launched, .is_per_host = true,
  .minimum = 1, .maximum = 1e6, .shown_default = "from srun or torchrun",
  .help = "how often the command is started; with `nproc`, once a host")
WEFT_SETTING(std::optional<int64_t>, process_id, {}, .commands = launched, .is_per_host = true,
  .minimum = 0, .maximum = 1e6, .shown_default = "from srun or torchrun",
  .help = "which of those this is, from 0")
WEFT_SETTING(Duration, timeout, Duration{600}, .commands = launched, .minimum = 1, .maximum = 1e7,
  .aliases = {"ddp_timeout"}, .shown_default = "10min",
  .help = "the longest wait for a rank that shows no progress; a bare number is seconds")
WEFT_SETTING(Mapping, env, {}, .commands = everywhere | in_push | in_doctor,
  .help = "environment variables for weft and the processes that it starts, such as WANDB_MODE=offline")
WEFT_SETTING(bool, prepare_only, false, .commands = with_loss,
  .help = "download and tokenize into the caches, for hosts that are offline, and stop")

// Output
WEFT_SETTING(std::string, output_dir, "", .commands = saving, .is_path = true,
  .aliases = {"save_dir"}, .shown_default = "runs/<run_name>",
  .help = "where the model and its metrics go")
WEFT_SETTING(std::string, run_name, "", .commands = in_train, .aliases = {"model_name"},
  .shown_default = "the model's name and a hash of the settings", .help = "names the run")
WEFT_SETTING(bool, overwrite_output_dir, false, .commands = saving,
  .help = "replace a model in `output_dir`; a run there that has finished or differs starts afresh")
WEFT_SETTING(std::string, save_dtype, "auto", .commands = saving,
  .choices = {"auto", "float32", "bfloat16", "float16"}, .spellings = float_spellings(),
  .help = "the type of the final model or the export; auto is the source's")
WEFT_SETTING(bool, merge, false, .commands = in_export,
  .help = "add an adapter to its base, which gives a plain model")
WEFT_SETTING(ByteSize, max_shard_size, ByteSize{5'000'000'000}, .commands = saving,
  .shown_default = "5GB", .help = "the most that a file of weights holds, unless it is one tensor")
WEFT_SETTING(std::optional<double>, logging_steps, {}, .commands = in_train,
  .minimum = 1e-9, .maximum = 1e15, .spellings = {{"auto", "0"}}, .shown_default = "auto",
  .help = "updates between lines of progress, or a fraction of all; metrics.jsonl has every update")
WEFT_SETTING(bool, json, false, .commands = in_data | in_plan,
  .help = "print JSON: a line of input_ids and labels for each example, or the plan as one object")

// Evaluation
WEFT_SETTING(std::optional<bool>, do_eval, {}, .commands = in_train,
  .shown_default = "if there is data for it",
  .help = "evaluate at the end; with no other data for it, on the test split of `dataset`")
WEFT_SETTING(std::string, eval_strategy, "auto", .commands = in_train,
  .choices = {"auto", "steps", "epoch", "no"}, .spellings = {{"no", "false"}},
  .aliases = {"evaluation_strategy"},
  .help = "when else to evaluate; auto is steps if `eval_steps` is given; no is never, unless `do_eval`")
WEFT_SETTING(std::optional<double>, eval_steps, {}, .commands = in_train,
  .minimum = 1e-9, .maximum = 1e15, .spellings = {{"auto", "0"}},
  .shown_default = "for steps `logging_steps`, else 500",
  .help = "updates between evaluations; below 1, a fraction of all updates")
WEFT_SETTING(bool, eval_on_start, false, .commands = in_train,
  .help = "also evaluate before the first update, as step 0")
WEFT_SETTING(std::string, metric_for_best_model, "loss", .commands = in_train,
  .choices = {"loss", "perplexity", "accuracy", "rewards/accuracies", "rewards/margins"},
  .spellings = {{"rewards/accuracies", "eval_rewards/accuracies"}, {"rewards/margins", "eval_rewards/margins"},
                {"loss", "eval_loss none"}, {"perplexity", "eval_perplexity"},
                {"accuracy", "eval_accuracy mean_token_accuracy eval_mean_token_accuracy"}},
  .help = "what makes an evaluation the best, whose checkpoint is kept")
WEFT_SETTING(std::optional<bool>, greater_is_better, {}, .commands = in_train,
  .shown_default = "but for loss and perplexity", .help = "whether the best has the most of that")
WEFT_SETTING(bool, load_best_model_at_end, false, .commands = in_train,
  .help = "the final model has the weights of the best evaluation, and not the last ones")

// Checkpoints
WEFT_SETTING(std::string, save_strategy, "steps", .commands = in_train,
  .choices = {"steps", "epoch", "best", "no"}, .spellings = {{"no", "false"}},
  .help = "epoch also saves after each, best only at the best evaluation and the end; no saves a checkpoint only when the run is stopped")
WEFT_SETTING(std::optional<double>, save_steps, {}, .commands = in_train,
  .minimum = 1e-9, .maximum = 1e15, .spellings = {{"auto", "0 -1"}}, .shown_default = "by time",
  .help = "updates between checkpoints; below 1, a fraction of all updates")
WEFT_SETTING(std::optional<Duration>, save_interval, {}, .commands = in_train,
  .minimum = 1, .maximum = 1e9, .shown_default = "30min, unless saving by steps or epochs",
  .help = "time between checkpoints")
WEFT_SETTING(std::optional<int64_t>, save_total_limit, {}, .commands = in_train, .minimum = 0,
  .maximum = 1e9, .spellings = {{"0", "none null -1"}},
  .shown_default = "2, or what the run had before",
  .help = "the newest checkpoints to keep, beside the best one; 0 or null keeps all")
WEFT_SETTING(bool, save_optimizer_state, true, .commands = in_train,
  .help = "false makes a checkpoint a third of the size, and a resume start the optimizer afresh")
WEFT_SETTING(std::optional<bool>, save_only_model, {}, .commands = in_train,
  .stands_for = "save_optimizer_state", .help = "the opposite of `save_optimizer_state`")
WEFT_SETTING(bool, save_in_background, true, .commands = in_train,
  .help = "false holds training up for each checkpoint, and never needs memory for a copy")
WEFT_SETTING(std::string, resume, "auto", .commands = in_train, .is_path = true,
  .aliases = {"resume_from_checkpoint"},
  .help = "auto goes on from the newest checkpoint, never starts afresh; or a checkpoint's path, or a repository on the Hub")
WEFT_SETTING(bool, resume_with_changes, false, .commands = in_train,
  .help = "go on from a checkpoint although the data, the model or the maths have changed")
WEFT_SETTING(std::optional<Duration>, training_time, {}, .commands = in_train,
  .minimum = 1, .maximum = 1e9, .shown_default = "no limit",
  .help = "save and stop within so long of each launch, such as 8h or 90min")
WEFT_SETTING(int64_t, max_skipped_updates, 3, .commands = in_train, .minimum = 1, .maximum = 1e9,
  .help = "so many updates in a row with a loss or gradient that is not finite stop the run")

// Dashboards
WEFT_SETTING(Names, report_to, {}, .commands = in_train, .shown_default = "none",
  .help = "tensorboard, wandb, or all for both")
WEFT_SETTING(std::optional<bool>, use_wandb, {}, .commands = in_train,
  .help = "adds wandb to `report_to`, or if false takes it out")
WEFT_SETTING(std::string, logging_dir, "", .commands = in_train, .is_path = true,
  .shown_default = "<output_dir>/tensorboard", .help = "where TensorBoard's events go")
WEFT_SETTING(std::string, wandb_project, "", .commands = in_train,
  .shown_default = "WANDB_PROJECT, or weft", .help = "the project on Weights & Biases")
WEFT_SETTING(std::string, wandb_entity, "", .commands = in_train,
  .shown_default = "WANDB_ENTITY, or the key's own", .help = "the team on Weights & Biases")

// The Hub
WEFT_SETTING(bool, push_to_hub, false, .commands = in_train, .spellings = {{"false", "none null"}},
  .help = "upload the model and its card")
WEFT_SETTING(std::string, hub_model_id, "", .commands = pushing,
  .shown_default = "the name of `output_dir`, under the token's owner",
  .help = "the repository to upload to, which is made if need be")
WEFT_SETTING(std::string, hub_strategy, "end", .commands = in_train,
  .choices = {"end", "every_save", "checkpoint"},
  .spellings = {{"checkpoint", "all_checkpoints hubstrategy.checkpoint hubstrategy.all_checkpoints"},
                {"every_save", "hubstrategy.every_save"}, {"end", "none null hubstrategy.end"}},
  .help = "every_save also uploads each checkpoint's model, in the background; checkpoint adds all that `resume` needs")
WEFT_SETTING(bool, hub_private_repo, true, .commands = pushing, .spellings = {{"true", "none null"}},
  .help = "false makes a new repository public, and allows one that is public already")
WEFT_SETTING(std::string, hub_revision, "", .commands = pushing, .shown_default = "main",
  .help = "the branch to upload to, and to resume from")
WEFT_SETTING(std::string, hub_token, "", .commands = pushing,
  .shown_default = "HF_TOKEN, or that of `hf auth login`",
  .help = "a token that may write; it is never shown or stored")

// Generation
WEFT_SETTING(std::string, prompt, "", .commands = in_generate,
  .help = "the user's turn, or the text to continue")
WEFT_SETTING(std::string, system_prompt, "", .commands = in_generate,
  .help = "a system turn to put before the prompt")
WEFT_SETTING(std::optional<bool>, apply_chat_template, {}, .commands = in_generate,
  .shown_default = "auto", .help = "false continues the prompt as plain text")
WEFT_SETTING(int64_t, max_new_tokens, 256, .commands = in_generate, .minimum = 1, .maximum = 1e9,
  .help = "stop after so many tokens")
WEFT_SETTING(std::optional<double>, temperature, {}, .commands = in_generate, .minimum = 0,
  .shown_default = "0; with `top_p` 1", .help = "0 takes the likeliest token")
WEFT_SETTING(double, top_p, 1, .commands = in_generate, .minimum = 0, .maximum = 1,
  .help = "sample among the fewest likeliest tokens that have this much probability")
