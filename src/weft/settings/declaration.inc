// Every setting, declared once: WEFT_SETTING(type, key, default, fields of SettingInfo…).
// Parsing, checks, --help, run.yaml and docs/settings.md all come from this list. Each group is a
// struct, and a base of `Settings`.
// clang-format off

WEFT_GROUP(ModelSettings)
WEFT_SETTING(std::string, model, "", .commands = everywhere | in_push,
  .common_in = everywhere | in_push, .affects_result = true,
  .is_path = true, .aliases = {"model_name_or_path", "model_huggingface_repo_id"},
  .help = "The model: a Hub id, folder, checkpoint, LoRA adapter or EasyDeL `.easy` file. A "
          "config.json without weights trains from scratch.")
WEFT_SETTING(std::string, model_revision, "", .commands = everywhere, .affects_result = true,
  .belongs_to = "model", .shown_default = "main",
  .help = "The Hub branch, tag or commit of `model`. For a `.easy` file, it applies to "
          "`base_model`.")
WEFT_SETTING(bool, from_scratch, false, .commands = in_train, .affects_result = true,
  .belongs_to = "model",
  .help = "Take only the config and tokenizer of `model`, and start from random weights.")
WEFT_SETTING(std::string, base_model, "", .commands = everywhere | in_push, .affects_result = true,
  .is_path = true, .belongs_to = "model",
  .help = "For an adapter: the base model to use instead of the one in its config. For a `.easy` "
          "file: the Hub id, folder or config.json that supplies the config and tokenizer.")
WEFT_SETTING(std::string, checkpoint_path, "", .commands = everywhere, .is_path = true,
  .aliases = {"ckpt_path"}, .belongs_to = "model",
  .help = "The weights to start from. Replaces `model`. If it is a `.easy` file, the value of "
          "`model` becomes `base_model`.")
WEFT_SETTING(std::optional<bool>, interleaved_rotary, {}, .commands = everywhere,
  .affects_result = true, .belongs_to = "model", .shown_default = "auto",
  .help = "Set to true for a `.easy` file from before 2023-10-30, whose q and k use the "
          "interleaved RoPE layout.")
WEFT_SETTING(ConfigFields, model_config, {}, .commands = everywhere, .affects_result = true,
  .help = "Overrides for fields of config.json, such as rope_theta=1e6. They are saved with the "
          "output model.")
WEFT_SETTING(std::string, tokenizer, "", .commands = everywhere, .affects_result = true,
  .is_path = true, .aliases = {"tokenizer_name"}, .shown_default = "the model's",
  .help = "The tokenizer's Hub id or folder. Not needed for data that already has input_ids.")
WEFT_SETTING(std::string, tokenizer_revision, "", .commands = everywhere, .affects_result = true,
  .belongs_to = "tokenizer", .shown_default = "main",
  .help = "The Hub branch, tag or commit of `tokenizer`.")
WEFT_SETTING(std::string, chat_template, "", .commands = everywhere, .affects_result = true,
  .is_path = true, .aliases = {"chat_template_path"}, .shown_default = "the tokenizer's",
  .help = "The chat template: a Jinja file, Jinja text, or one of chatml, llama3, gemma, phi3 and "
          "alpaca. It is saved with the output model.")
WEFT_SETTING(std::string, fallback_chat_template, "", .commands = everywhere,
  .affects_result = true, .is_path = true,
  .help = "Like `chat_template`, but used only if the tokenizer has none.")
WEFT_SETTING(ConfigFields, chat_template_kwargs, {}, .commands = everywhere,
  .affects_result = true,
  .help = "Variables for the chat template, such as enable_thinking=false. A row's own "
          "`chat_template_kwargs` column takes precedence.")
WEFT_SETTING(std::string, chat_template_time, "", .commands = everywhere,
  .affects_result = true, .shown_default = "the day that the run started",
  .help = "The date and time that a chat template's `strftime_now` sees, such as 2025-07-26 or "
          "2025-07-26T09:30:00.")
WEFT_SETTING(Names, add_tokens, {}, .commands = with_data, .affects_result = true,
  .help = "Tokens to add to the tokenizer. The embedding is resized, and the new tokenizer is "
          "saved with the output model.")
WEFT_SETTING(Names, add_special_tokens, {}, .commands = with_data, .affects_result = true,
  .help = "Like `add_tokens`, for special tokens such as an end-of-turn token.")
WEFT_SETTING(std::string, eos_token, "", .commands = everywhere, .affects_result = true,
  .shown_default = "the tokenizer's",
  .help = "The end-of-sequence token, at which the trained model stops generating. It is saved in "
          "the output's tokenizer.")
WEFT_SETTING(std::string, cache_dir, "", .commands = everywhere | in_doctor, .is_path = true,
  .shown_default = "huggingface_hub's cache and ~/.cache/weft",
  .help = "The folder for downloads and tokenized data.")
WEFT_SETTING(ByteSize, cache_limit, ByteSize{20'000'000'000}, .commands = with_data,
  .shown_default = "20GB",
  .help = "Size limit for cached tokenized data and data sets passed from Python. The least "
          "recently used are removed first.")
WEFT_SETTING(bool, clear_cache, false, .commands = in_doctor,
  .help = "Remove cached tokenized data and data sets passed from Python, unless a run is using "
          "them.")
WEFT_END_GROUP

WEFT_GROUP(DataSettings)
WEFT_SETTING(Names, dataset, {}, .commands = with_rows,
  .common_in = with_rows, .affects_result = true,
  .is_path = true, .aliases = {"dataset_name", "train_dataset"},
  .help = "The data: files, globs, folders, `save_to_disk` folders or Hub ids. Several sources "
          "are concatenated.")
WEFT_SETTING(OptionsOfSources, dataset_options, {}, .commands = with_rows, .affects_result = true,
  .belongs_to = "dataset",
  .help = "For each source of `dataset`, a mapping that selects its rows and renames or formats "
          "its columns, such as {split: 'train[:10%]'}.")
WEFT_SETTING(Numbers, dataset_weights, {}, .commands = with_data, .affects_result = true,
  .minimum = 1e-9, .maximum = 1e9, .belongs_to = "dataset",
  .shown_default = "proportional to their sizes",
  .help = "Mixing weights: each source's share of the examples, such as 3,1. Sources that are too "
          "small are repeated.")
WEFT_SETTING(Choice<"all_exhausted first_exhausted">, dataset_stopping_strategy, "all_exhausted",
  .commands = with_data, .affects_result = true, .belongs_to = "dataset_weights",
  .help = "When an epoch of weighted sources ends. all_exhausted: once every source has been seen "
          "in full. first_exhausted: once one has, so that none is repeated.")
WEFT_SETTING(std::string, dataset_config, "", .commands = with_rows, .affects_result = true,
  .aliases = {"dataset_config_name"}, .shown_default = "the data set's default",
  .help = "The config name of a Hub data set. To set it for one source, write that source as "
          "`ID:CONFIG@REVISION`.")
WEFT_SETTING(std::string, dataset_train_split, "", .commands = with_rows, .affects_result = true,
  .shown_default = "train",
  .help = "The split of `dataset` to train on, if it has splits.")
WEFT_SETTING(std::string, dataset_test_split, "", .commands = with_loss | in_generate,
  .shown_default = "for `eval_dataset`: test, or else validation",
  .help = "The split to evaluate on. It is taken from `eval_dataset` if that is given, otherwise "
          "from `dataset`.")
WEFT_SETTING(Names, eval_dataset, {}, .commands = with_rows,
  .common_in = in_train, .is_path = true,
  .help = "The evaluation data. `train` evaluates on it and never trains on its files. `eval` and "
          "`generate` read it instead of `dataset`.")
WEFT_SETTING(OptionsOfSources, eval_dataset_options, {}, .commands = with_rows,
  .belongs_to = "eval_dataset",
  .help = "Like `dataset_options`, for `eval_dataset`.")
WEFT_SETTING(double, eval_split, 0, .commands = with_rows, .affects_result = true, .minimum = 0,
  .maximum = 1e15, .aliases = {"test_split_size"},
  .help = "The number of examples of `dataset` to hold out for evaluation. A value below 1 is a "
          "fraction.")
WEFT_SETTING(Mapping, columns, {}, .commands = with_rows, .affects_result = true,
  .shown_default = "detected",
  .help = "Maps weft's column names to the data set's, such as prompt=question,completion=answer.")
WEFT_SETTING(std::string, dataset_text_field, "", .commands = with_data, .stands_for = "columns",
  .help = "The column that holds the text. Short for `columns` text=NAME. As in TRL, it is "
          "ignored for chat data.")
WEFT_SETTING(Choice<"document paragraph line">, sample_by, "document", .commands = with_rows,
  .affects_result = true,
  .help = "What counts as one example in a plain text file.")
WEFT_SETTING(Choice<"error skip">, on_bad_row, "error", .commands = with_rows,
  .help = "What to do with an invalid row. error: stop. skip: leave it out, and report how many "
          "were skipped.")
WEFT_SETTING(std::optional<int64_t>, max_train_samples, {}, .commands = with_data,
  .affects_result = true, .minimum = 1, .shown_default = "all",
  .help = "Read at most this many rows of `dataset`.")
WEFT_SETTING(bool, deduplicate, false, .commands = with_data, .affects_result = true,
  .help = "Leave out each example of `dataset` whose tokens and targets equal an earlier one's.")
WEFT_SETTING(bool, dataset_streaming, false, .commands = in_train | in_data, .aliases = {"streaming"},
  .help = "With `max_steps`, download and read only the first rows, as many as the run needs. "
          "`shuffle` then defaults to false.")
WEFT_SETTING(std::optional<int64_t>, max_eval_samples, {}, .commands = with_loss | in_generate,
  .minimum = 1, .shown_default = "all",
  .help = "Evaluate on, or generate for, at most this many rows.")
WEFT_SETTING(bool, overwrite_cache, false, .commands = with_data,
  .help = "Tokenize again even if the tokens are cached.")
WEFT_SETTING(std::optional<int64_t>, max_length, {}, .commands = with_data,
  .common_in = with_data, .affects_result = true,
  .minimum = 0, .spellings = {{"0", "none null"}},
  .aliases = {"max_sequence_length", "max_seq_length"},
  .shown_default = "the model's context length, at most 2048",
  .help = "Maximum sequence length in tokens. Longer plain text, and input_ids without labels, "
          "are split into chunks. Other examples follow `truncation`. 0 or null: the model's "
          "context length.")
WEFT_SETTING(std::optional<bool>, truncation, {}, .commands = with_data, .belongs_to = "max_length",
  .shown_default = "true if `max_length` is given",
  .help = "true: truncate chats, completions and preference pairs at `max_length`. false: keep "
          "them whole, up to the model's context length.")
WEFT_SETTING(Choice<"auto truncate drop">, on_long_row, "auto", .commands = with_data,
  .affects_result = true,
  .help = "What to do with a row that is longer than `max_length`. auto: split plain text, and "
          "follow `truncation` for other rows. truncate: also truncate a `text` column, as TRL "
          "does. drop: split plain text, and leave other rows out, as axolotl does.")
WEFT_SETTING(bool, packing, false, .commands = with_data,
  .common_in = in_train | in_data, .affects_result = true,
  .help = "Pack whole examples into rows of up to `max_length` tokens. Packed examples do not "
          "attend to each other.")
WEFT_SETTING(bool, assistant_only_loss, true, .commands = with_data, .affects_result = true,
  .help = "true: compute the loss only on the assistant's turns of a chat. false: on all turns.")
WEFT_SETTING(std::optional<bool>, completion_only_loss, {}, .commands = with_data,
  .shown_default = "true",
  .help = "true: compute the loss only on the completion. false: on the prompt too. It also sets "
          "`assistant_only_loss`; if both are given and either is true, both are true.")
WEFT_SETTING(bool, shuffle, true, .commands = in_train, .affects_result = true,
  .help = "Shuffle the training data each epoch.")
WEFT_SETTING(int64_t, seed, 42, .commands = with_model, .affects_result = true, .minimum = 0,
  .help = "Random seed for data order, weight initialization and sampling.")
WEFT_END_GROUP

WEFT_GROUP(BatchSettings)
WEFT_SETTING(int64_t, total_batch_size, 8, .commands = in_train,
  .common_in = in_train, .affects_result = true,
  .minimum = 1, .maximum = 1e9,
  .help = "Batch size summed over all devices, before gradient accumulation. In GRPO it counts "
          "completions, as in TRL.")
WEFT_SETTING(std::optional<int64_t>, per_device_train_batch_size, {}, .commands = in_train,
  .minimum = 1, .maximum = 1e5, .stands_for = "total_batch_size",
  .help = "Batch size per data-parallel device. Sets `total_batch_size` to this × dp × fsdp × ep.")
WEFT_SETTING(int64_t, gradient_accumulation_steps, 1, .commands = in_train, .affects_result = true,
  .minimum = 1, .maximum = 1e9,
  .help = "Each optimizer step uses this × `total_batch_size` rows. Only that global batch size "
          "matters: `micro_batch_size` decides how it is split to fit in memory.")
WEFT_SETTING(double, num_train_epochs, 1, .commands = in_train,
  .common_in = in_train, .affects_result = true,
  .minimum = 0, .maximum = 1e9,
  .help = "The number of passes over the data. May be a fraction.")
WEFT_SETTING(std::optional<int64_t>, max_steps, {}, .commands = in_train,
  .common_in = in_train, .affects_result = true,
  .minimum = -1,
  .help = "The number of optimizer steps. Overrides `num_train_epochs`, and repeats the data if "
          "needed. -1: not set.")
WEFT_SETTING(std::optional<int64_t>, max_training_steps, {}, .commands = in_train, .minimum = -1,
  .stands_for = "max_steps",
  .help = "EasyDeL's limit, counted in batches. Sets `max_steps` to this ÷ "
          "`gradient_accumulation_steps`. The run ends earlier if `num_train_epochs` is reached "
          "first.")
WEFT_END_GROUP

WEFT_GROUP(OptimizerSettings)
WEFT_SETTING(Choice<"adamw adamw_8bit muon lion adafactor">, optimizer, "adamw", .commands = in_train,
  .affects_result = true,
  .spellings = {{"adamw", "adamw_torch adamw_torch_fused adamw_torch_xla adamw_torch_npu_fused "
                          "adamw_apex_fused adamw_hf paged_adamw_32bit"},
                {"adamw_8bit", "adamw_bnb_8bit paged_adamw_8bit adamw_torch_8bit adamw_torch_4bit"},
                {"lion", "lion_32bit paged_lion_32bit lion_8bit paged_lion_8bit"}},
  .aliases = {"optim"},
  .help = "The optimizer. Names from transformers, such as adamw_torch_fused, work too.")
WEFT_SETTING(double, muon_momentum, 0.95, .commands = in_train, .affects_result = true,
  .minimum = 0, .below = 1,
  .help = "Muon's momentum.")
WEFT_SETTING(Choice<"original match_rms_adamw">, muon_adjust_lr, "original", .commands = in_train,
  .affects_result = true, .aliases = {"adjust_lr_fn"},
  .help = "How Muon scales the learning rate for a matrix's shape, as in PyTorch. With "
          "match_rms_adamw, a learning rate that was tuned for AdamW suits Muon too.")
WEFT_SETTING(std::optional<double>, learning_rate, {}, .commands = in_train,
  .common_in = in_train, .affects_result = true,
  .minimum = 0,
  .shown_default = "2e-5, with LoRA 2e-4; preference tuning and GRPO 1e-6, with LoRA 1e-5; from scratch 6e-4",
  .help = "The peak learning rate.")
WEFT_SETTING(bool, scale_lr_for_lora, true, .commands = in_train,
  .help = "true: with LoRA, the default `learning_rate` is ten times that of full fine-tuning. "
          "false: it is the same, as in TRL.")
WEFT_SETTING(std::optional<double>, embedding_learning_rate, {}, .commands = in_train,
  .affects_result = true, .minimum = 0, .aliases = {"embedding_lr"},
  .shown_default = "`learning_rate`",
  .help = "The peak learning rate of the token embedding and the LM head. It follows the same "
          "schedule.")
WEFT_SETTING(double, learning_rate_end, 0, .commands = in_train, .affects_result = true,
  .minimum = 0,
  .help = "The learning rate that the schedule decays to.")
WEFT_SETTING(Choice<"linear cosine constant wsd">, scheduler, "linear", .commands = in_train,
  .affects_result = true,
  .spellings = {{"linear", "warm_up_linear"}, {"cosine", "warm_up_cosine cosine_with_min_lr"},
                {"constant", "none constant_with_warmup"}, {"wsd", "warmup_stable_decay"}},
  .aliases = {"lr_scheduler_type"},
  .help = "The learning-rate schedule after warm-up; wsd is warmup-stable-decay. Names from "
          "transformers and EasyDeL work too.")
WEFT_SETTING(double, warmup_steps, 0, .commands = in_train, .affects_result = true,
  .minimum = 0, .maximum = 1e15,
  .help = "The number of warm-up steps. A value below 1 is a fraction of all steps.")
WEFT_SETTING(std::optional<double>, warmup_ratio, {}, .commands = in_train,
  .minimum = 0, .below = 1, .stands_for = "warmup_steps",
  .help = "Warm-up as a fraction of all steps. Sets `warmup_steps`.")
WEFT_SETTING(std::optional<double>, decay_steps, {}, .commands = in_train, .affects_result = true,
  .minimum = 0, .maximum = 1e15, .shown_default = "0.1",
  .help = "For the wsd schedule, the number of final steps over which the learning rate decays. A "
          "value below 1 is a fraction of all steps.")
WEFT_SETTING(ConfigFields, lr_scheduler_kwargs, {}, .commands = in_train, .affects_result = true,
  .help = "Scheduler options as in transformers, such as min_lr_rate=0.1 or decay_type=linear.")
WEFT_SETTING(double, weight_decay, 0, .commands = in_train, .affects_result = true, .minimum = 0,
  .help = "Weight decay. It is not applied to norms and biases.")
WEFT_SETTING(double, max_grad_norm, 1, .commands = in_train, .affects_result = true, .minimum = 0,
  .spellings = {{"0", "none null"}},
  .help = "Clip the gradient to this norm. 0 or null: no clipping.")
WEFT_SETTING(double, adam_beta1, 0.9, .commands = in_train, .affects_result = true,
  .minimum = 0, .below = 1,
  .help = "Adam's beta1: the decay rate of the gradient's moving average.")
WEFT_SETTING(double, adam_beta2, 0.999, .commands = in_train, .affects_result = true,
  .minimum = 0, .below = 1,
  .help = "Adam's beta2: the decay rate of the squared gradient's moving average.")
WEFT_SETTING(double, adam_epsilon, 1e-8, .commands = in_train, .affects_result = true,
  .minimum = 1e-30,
  .help = "Adam's epsilon, which is added to the denominator.")
WEFT_SETTING(Names, frozen_weights, {}, .commands = in_train, .affects_result = true,
  .is_regex = true,
  .help = "Regexes for the names of weights to freeze.")
WEFT_SETTING(std::optional<int64_t>, trainable_layers, {}, .commands = in_train,
  .affects_result = true, .minimum = -1e6, .maximum = 1e6, .shown_default = "all",
  .help = "Train only this many of the last transformer blocks, or if negative of the first, and "
          "freeze all other weights.")
WEFT_END_GROUP

WEFT_GROUP(LoraSettings)
WEFT_SETTING(std::optional<int64_t>, lora_rank, {}, .commands = in_train,
  .common_in = in_train, .affects_result = true,
  .minimum = 0, .maximum = 65536, .aliases = {"lora_r"}, .shown_default = "0, or the adapter's",
  .help = "The LoRA rank. Above 0: train a LoRA adapter and freeze the model's weights. 0: full "
          "fine-tuning.")
WEFT_SETTING(std::optional<bool>, use_peft, {}, .commands = in_train, .affects_result = true,
  .help = "true: train with LoRA, at rank 16 unless `lora_rank` is given. false: no LoRA.")
WEFT_SETTING(std::optional<double>, lora_alpha, {}, .commands = in_train, .affects_result = true,
  .minimum = 1e-9, .maximum = 1e9, .shown_default = "2 × rank",
  .help = "LoRA's alpha. The adapter's output is scaled by alpha ÷ rank.")
WEFT_SETTING(std::optional<bool>, use_rslora, {}, .commands = in_train, .affects_result = true,
  .shown_default = "false",
  .help = "Rank-stabilized LoRA: scale by alpha ÷ the square root of the rank.")
WEFT_SETTING(std::optional<bool>, use_dora, {}, .commands = in_train, .affects_result = true,
  .shown_default = "false, or the adapter's",
  .help = "DoRA: also learn the magnitude of each row of the adapted weights.")
WEFT_SETTING(std::optional<double>, lora_dropout, {}, .commands = in_train, .affects_result = true,
  .minimum = 0, .below = 1, .shown_default = "0, or the adapter's",
  .help = "Dropout probability for the adapter's inputs.")
WEFT_SETTING(Names, lora_targets, {}, .commands = in_train, .affects_result = true, .is_regex = true,
  .aliases = {"lora_target_modules"}, .shown_default = "all-linear",
  .help = "The modules that get LoRA: name suffixes such as q_proj,v_proj, or regexes that match "
          "whole names. peft-default: those that PEFT picks, usually q_proj,v_proj.")
WEFT_SETTING(Names, lora_modules_to_save, {}, .commands = in_train, .affects_result = true,
  .aliases = {"modules_to_save"},
  .help = "Modules to train in full alongside the adapter, such as embed_tokens,lm_head.")
WEFT_SETTING(std::optional<bool>, load_in_4bit, {}, .commands = with_model | saving,
  .common_in = in_train, .affects_result = true,
  .shown_default = "false; true for an adapter that was trained in 4 bits",
  .help = "Quantize the frozen linear layers of the transformer blocks to 4-bit NF4, as in QLoRA. "
          "`export` writes their dequantized values.")
WEFT_END_GROUP

WEFT_GROUP(LossSettings)
WEFT_SETTING(Choice<"auto sft dpo simpo orpo kto grpo distill reward classify">, objective, "auto",
  .commands = with_data, .affects_result = true,
  .spellings = {{"distill", "distillation gkd"}, {"classify", "classification"}},
  .help = "The training method. auto: distill with a `teacher_model`, grpo with `reward_funcs` and "
          "rows without answers, dpo for rows with `chosen` and `rejected`, kto for rows with a "
          "`label` of true or false, and otherwise sft. sft on pairs learns the chosen answers. "
          "reward trains a reward model on pairs, and classify a classifier on `text` and `label`.")
WEFT_SETTING(std::optional<double>, beta, {}, .commands = with_loss, .affects_result = true,
  .minimum = 0, .maximum = 1e9, .aliases = {"dpo_beta"},
  .shown_default = "0.1; GRPO 0; distillation 0.5, or 1 on rows without answers",
  .help = "DPO, KTO and SimPO: scales log-probabilities into rewards. ORPO: the weight of the odds "
          "ratio. GRPO: the weight of the KL penalty. Distillation: 0 is forward KL, 1 is reverse "
          "KL, and values between are the generalized Jensen-Shannon divergence.")
WEFT_SETTING(std::optional<double>, simpo_gamma, {}, .commands = with_loss, .affects_result = true,
  .minimum = 0, .maximum = 1e9, .shown_default = "0.5",
  .help = "SimPO's target margin between the chosen and the rejected answer's rewards.")
WEFT_SETTING(Choices<"auto nll sigmoid hinge ipo robust cdpo sigmoid_norm apo_zero apo_down nca_pair "
                     "bco_pair sppo_hard sft kto apo_zero_unpaired dapo grpo dr_grpo bnpo cispo">,
  loss_type, {"auto"}, .commands = with_loss,
  .affects_result = true, .spellings = {{"nll", "chunked_nll"}},
  .help = "The loss function, by TRL's name. auto: nll for SFT, sigmoid for DPO, kto for KTO and "
          "dapo for GRPO. DPO takes a list, and adds the losses up. For SimPO and ORPO, set "
          "`objective` instead.")
WEFT_SETTING(Numbers, loss_weights, {}, .commands = with_loss, .affects_result = true,
  .minimum = 0, .maximum = 1e9, .belongs_to = "loss_type", .shown_default = "1 each",
  .help = "DPO: the weight of each loss in `loss_type`.")
WEFT_SETTING(double, label_smoothing, 0, .commands = with_loss, .affects_result = true,
  .minimum = 0, .below = 0.5, .spellings = {{"0", "false none"}},
  .help = "For DPO's robust and cdpo losses: the probability that a pair is the wrong way round.")
WEFT_SETTING(double, desirable_weight, 1, .commands = with_loss, .affects_result = true,
  .minimum = 0, .maximum = 1e9,
  .help = "KTO: the weight of the good answers' losses.")
WEFT_SETTING(double, undesirable_weight, 1, .commands = with_loss, .affects_result = true,
  .minimum = 0, .maximum = 1e9,
  .help = "KTO: the weight of the bad answers' losses.")
WEFT_SETTING(double, center_rewards_coefficient, 0, .commands = with_loss, .affects_result = true,
  .minimum = 0, .maximum = 1e9, .spellings = {{"0", "none"}},
  .help = "Reward models: adds this × (chosen reward + rejected reward)² to a pair's loss, which "
          "keeps the rewards near 0.")
WEFT_SETTING(std::string, ref_model, "", .commands = with_loss, .affects_result = true, .is_path = true,
  .aliases = {"ref_model_name_or_path"}, .shown_default = "the model that the run starts from",
  .help = "The reference model of DPO, KTO and GRPO. It must use the same tokenizer as `model`.")
WEFT_SETTING(double, label_smoothing_factor, 0, .commands = with_loss, .affects_result = true,
  .minimum = 0, .below = 1,
  .help = "Label smoothing: the fraction of each target's probability that is spread over the "
          "vocabulary.")
WEFT_SETTING(double, neftune_noise_alpha, 0, .commands = in_train, .affects_result = true,
  .minimum = 0, .maximum = 1e6, .spellings = {{"0", "none"}},
  .help = "NEFTune, in SFT: adds uniform noise of up to this ÷ √(example length × hidden size) to "
          "the embeddings while training.")
WEFT_SETTING(double, z_loss, 0, .commands = with_loss, .affects_result = true, .minimum = 0,
  .help = "The z-loss coefficient. Adds this × logsumexp² to each target token's loss, which "
          "keeps the logits small.")
WEFT_SETTING(std::optional<bool>, output_router_logits, {}, .commands = with_loss,
  .affects_result = true, .shown_default = "the model's",
  .help = "Add the load-balancing loss of an MoE model.")
WEFT_SETTING(std::optional<double>, router_aux_loss_coef, {}, .commands = with_loss,
  .affects_result = true, .minimum = 0, .shown_default = "the model's",
  .help = "The coefficient of the MoE load-balancing loss. Setting it turns that loss on.")
WEFT_END_GROUP

WEFT_GROUP(GrpoSettings)
WEFT_SETTING(double, epsilon, 0.2, .commands = in_train, .affects_result = true,
  .minimum = 0, .maximum = 1,
  .help = "GRPO: clips the probability ratio at 1 - this.")
WEFT_SETTING(std::optional<double>, epsilon_high, {}, .commands = in_train, .affects_result = true,
  .minimum = 0, .maximum = 1e9, .shown_default = "`epsilon`; 5 for cispo",
  .help = "GRPO: clips the probability ratio at 1 + this, or for cispo at this.")
WEFT_SETTING(Choice<"group batch none">, scale_rewards, "group", .commands = in_train,
  .affects_result = true, .spellings = {{"group", "true"}, {"none", "false"}},
  .help = "GRPO: divides advantages by the standard deviation of the group's rewards, by that of "
          "the batch's, or by nothing.")
WEFT_SETTING(Choice<"token sequence">, importance_sampling_level, "token", .commands = in_train,
  .affects_result = true,
  .help = "GRPO: a probability ratio for each token, or one for each completion, as in GSPO.")
WEFT_SETTING(int64_t, num_iterations, 1, .commands = in_train, .affects_result = true,
  .minimum = 1, .maximum = 1e3,
  .help = "GRPO: the number of optimizer steps on each batch of samples.")
WEFT_SETTING(bool, mask_truncated_completions, false, .commands = in_train, .affects_result = true,
  .help = "GRPO: leave completions that reach the token limit out of the loss.")
WEFT_SETTING(bool, use_bias_correction_kl, true, .commands = in_train, .affects_result = true,
  .help = "GRPO: multiply the KL penalty by the probability ratio, which makes its gradient "
          "unbiased.")
WEFT_SETTING(bool, log_completions, false, .commands = in_train,
  .help = "Write every sample that is trained on to completions.jsonl.")
WEFT_END_GROUP

WEFT_GROUP(DistillationSettings)
WEFT_SETTING(std::string, teacher_model, "", .commands = with_loss, .affects_result = true,
  .is_path = true, .aliases = {"teacher_model_name_or_path"},
  .help = "The model to distill from. It must use the same tokenizer as `model`.")
WEFT_SETTING(std::string, teacher_model_revision, "", .commands = with_loss, .affects_result = true,
  .belongs_to = "teacher_model", .shown_default = "main",
  .help = "The Hub branch, tag or commit of `teacher_model`.")
WEFT_SETTING(std::optional<double>, lmbda, {}, .commands = with_loss, .affects_result = true,
  .minimum = 0, .maximum = 1, .shown_default = "0.5; 1 on rows without answers; 0 on plain text",
  .help = "Distillation: the share of rows whose answer is replaced by the student's own sample.")
WEFT_END_GROUP

WEFT_GROUP(ComputeSettings)
WEFT_SETTING(Choice<"auto cpu cuda tpu">, device, "auto", .commands = with_model | launched,
  .spellings = {{"auto", "none"}, {"cuda", "gpu"}},
  .aliases = {"backend"},
  .help = "The device to compute on. auto: a GPU or TPU if there is one, otherwise the CPU.")
WEFT_SETTING(std::optional<bool>, use_cpu, {}, .commands = with_model | launched,
  .aliases = {"no_cuda"}, .stands_for = "device",
  .help = "true: sets `device` to cpu. false: no effect.")
WEFT_SETTING(Choice<"auto float32 bfloat16">, dtype, "auto", .commands = with_model | saving,
  .affects_result = true, .spellings = float_spellings(),
  .help = "Compute precision. bfloat16: mixed precision, with master weights in `param_dtype`. "
          "float32: full precision. auto: bfloat16 if the device supports it natively. For "
          "`export`, the same as `save_dtype`.")
WEFT_SETTING(std::optional<bool>, bf16, {}, .commands = with_model | saving, .stands_for = "dtype",
  .help = "true: sets `dtype` to bfloat16. false: sets it to float32.")
WEFT_SETTING(std::string, torch_dtype, "", .commands = with_model,
  .choices = {"auto", "float32", "bfloat16", "float16"}, .spellings = float_spellings(),
  .stands_for = "dtype",
  .help = "Sets `dtype`, unless `dtype` or `bf16` is given.")
WEFT_SETTING(Choice<"float32 bfloat16">, param_dtype, "float32", .commands = in_train,
  .affects_result = true, .spellings = float_spellings(),
  .help = "The dtype of the master weights. With bfloat16, updates use stochastic rounding.")
WEFT_SETTING(Choice<"auto flash ring vanilla">, attn_mechanism, "auto", .commands = with_model,
  .spellings = {{"auto", "none sdpa flex_attention cudnn"},
                {"flash", "splash flash_attention_2 flash_attention_3 flash_attention_4 "
                          "kernels-community/flash-attn kernels-community/flash-attn2 "
                          "kernels-community/flash-attn3 kernels-community/vllm-flash-attn3"},
                {"ring", "local_ring wise_ring"}, {"vanilla", "normal sharded_vanilla eager"}},
  .aliases = {"attn_implementation"},
  .help = "The attention implementation. flash: blockwise, without storing the score matrix. "
          "ring: blockwise, passing keys between the sp ranks. vanilla: stores the full score "
          "matrix.")
WEFT_SETTING(std::optional<bool>, use_flash_attention, {}, .commands = with_model,
  .aliases = {"use_flash_attention_2"}, .stands_for = "attn_mechanism",
  .help = "true: sets `attn_mechanism` to flash. false: no effect.")
WEFT_SETTING(std::optional<int64_t>, micro_batch_size, {}, .commands = with_loss,
  .minimum = 1, .maximum = 1e9, .shown_default = "auto",
  .help = "The most rows that one process computes at once. auto: up to 2048 tokens (16384 on a "
          "GPU), or fewer to fit `memory_limit`.")
WEFT_SETTING(std::optional<Recompute>, gradient_checkpointing, {}, .commands = in_train,
  .shown_default = "auto",
  .help = "Recompute activations in the backward pass to save memory. true or nothing_saveable: "
          "recompute every transformer block. false or checkpoint_dots: recompute only norms and "
          "activation functions, and on a GPU not even those if they fit. everything_saveable: "
          "recompute nothing. auto: recompute as few blocks as memory allows, but all of them on "
          "a CPU with `load_in_4bit` and no `memory_limit`.")
WEFT_SETTING(std::optional<int64_t>, loss_chunk, {}, .commands = with_loss,
  .minimum = 1, .maximum = 1e9, .shown_default = "auto",
  .help = "The most tokens whose logits are in memory at once. auto: 512 (4096 on a GPU), or "
          "fewer to fit `memory_limit`.")
WEFT_SETTING(std::optional<ByteSize>, memory_limit, {}, .commands = with_model,
  .spellings = {{"auto", "false no off 0 0.0 -1 true yes on"}},
  .shown_default = "the process's share of free memory",
  .help = "The memory budget per process, such as 3GB. On a GPU, this is GPU memory. Settings "
          "left at `auto` are chosen to fit it.")
WEFT_SETTING(Choice<"auto none optimizer all">, offload, "auto", .commands = with_loss,
  .spellings = {{"none", "false no off null"}, {"optimizer", "true yes on"}, {"all", "cpu"}},
  .help = "What to move from GPU to CPU memory. none: nothing. optimizer: the optimizer state. "
          "all: the optimizer state and the weights. auto: offload only if the job does not fit "
          "otherwise.")
WEFT_SETTING(std::optional<int64_t>, devices, {}, .commands = in_plan,
  .common_in = in_plan, .minimum = 1, .maximum = 16384,
  .shown_default = "the processes of `nproc` or `mesh`, on this machine",
  .help = "Plan for this many accelerators, and list their possible meshes, best first.")
WEFT_SETTING(std::string, gpu, "", .commands = in_plan,
  .common_in = in_plan, .choices = gpu_model_keys(),
  .help = "Plan for this GPU model, using its memory and speed.")
WEFT_SETTING(std::string, tpu, "", .commands = in_plan,
  .help = "Plan for this TPU slice, such as v3-8 or v5e-16, using its device count, memory and "
          "speed.")
WEFT_SETTING(std::optional<double>, network_gbps, {}, .commands = in_plan,
  .minimum = 1e-3, .maximum = 1e5, .shown_default = "200 for a GPU",
  .help = "Plan for a network on which each device sends this many gigabits per second to other "
          "hosts. On CPUs, all ranks then count as being on different hosts.")
WEFT_SETTING(Choice<"float32 bfloat16">, reduce_dtype, "float32", .commands = in_train,
  .spellings = {{"float32", "fp32"}, {"bfloat16", "bf16"}},
  .help = "The dtype in which gradients travel between ranks. bfloat16 halves that traffic, and "
          "rounds each rank's gradient.")
WEFT_SETTING(bool, profile, false, .commands = in_train,
  .help = "At the end, print the time per step spent in each kernel and collective.")
WEFT_END_GROUP

WEFT_GROUP(MeshSettings)
WEFT_SETTING(MeshSizes, mesh, all_along_fsdp, .commands = with_model,
  .aliases = {"sharding_array", "sharding_axis_dims"}, .shown_default = "1,-1,1,1",
  .help = "The number of ranks along dp (data parallel), fsdp (fully sharded data parallel), tp "
          "(tensor parallel) and sp (sequence parallel). One size may be -1 to use the remaining "
          "ranks. sp may be left out. Sizes can also go by name, which ep (expert parallel) needs: "
          "dp=2,fsdp=-1,ep=4.")
WEFT_SETTING(PartitionRules, partition_rules, {}, .commands = with_loss,
  .shown_default = "built in",
  .help = "How weights are sharded: a list of `[regex, [axes or null for each dimension]]`.")
WEFT_SETTING(PartitionRules, custom_rule, {}, .commands = with_loss,
  .stands_for = "partition_rules",
  .help = "EasyDeL's form of `partition_rules`. A rule may use EasyDeL's weight names, and its "
          "axes then follow EasyDeL's order of dimensions.")
WEFT_SETTING(bool, print_sharding, false, .commands = with_loss,
  .help = "Print each weight with its partition rule and its shard.")
WEFT_END_GROUP

WEFT_GROUP(ProcessSettings)
WEFT_SETTING(int64_t, nproc, 1, .commands = launched,
  .common_in = launched & ~generating, .minimum = 1, .maximum = 1024,
  .shown_default = "one per GPU, or without GPUs one per NUMA node; 1 if a launcher starts one "
                   "process per GPU",
  .help = "The number of processes to start on this host.")
WEFT_SETTING(std::string, coordinator_address, "", .commands = launched, .is_per_host = true,
  .shown_default = "from srun or torchrun",
  .help = "For multi-host jobs: the host of process 0 and a free port on it, as HOST:PORT.")
WEFT_SETTING(std::optional<int64_t>, num_processes, {}, .commands = launched, .is_per_host = true,
  .minimum = 1, .maximum = 1e6, .shown_default = "from srun or torchrun",
  .help = "For multi-host jobs: how many times the command is started. With `nproc`, that is once "
          "per host.")
WEFT_SETTING(std::optional<int64_t>, process_id, {}, .commands = launched, .is_per_host = true,
  .minimum = 0, .maximum = 1e6, .shown_default = "from srun or torchrun",
  .help = "For multi-host jobs: this process's index, from 0 to `num_processes` - 1.")
WEFT_SETTING(Duration, timeout, Duration{600}, .commands = launched, .minimum = 1, .maximum = 1e7,
  .aliases = {"ddp_timeout"}, .shown_default = "10min",
  .help = "How long to wait for a rank that makes no progress. A number without a unit is "
          "seconds.")
WEFT_SETTING(Mapping, env, {}, .commands = everywhere | in_push | in_doctor,
  .help = "Environment variables for weft and the processes that it starts, such as "
          "WANDB_MODE=offline.")
WEFT_SETTING(Choice<"auto weft trl axolotl llama_factory easydel">, dialect, "auto",
  .commands = everywhere, .spellings = {{"llama_factory", "llamafactory llama-factory"}},
  .help = "Which tool the settings were written for. They then have that tool's meanings and "
          "defaults. auto: recognized from the file's keys.")
WEFT_SETTING(bool, print_config, false, .commands = in_train,
  .help = "Only print the job in weft's own keys, as YAML.")
WEFT_SETTING(bool, prepare_only, false, .commands = with_loss,
  .help = "Only download and tokenize into the caches, so that the job can later run offline.")
WEFT_END_GROUP

WEFT_GROUP(OutputSettings)
WEFT_SETTING(std::string, output_dir, "", .commands = saving,
  .common_in = saving, .is_path = true,
  .aliases = {"save_dir"}, .shown_default = "runs/<run_name>",
  .help = "The folder for the saved model and its metrics.")
WEFT_SETTING(std::string, run_name, "", .commands = in_train, .aliases = {"model_name"},
  .shown_default = "the model's name and a hash of the settings",
  .help = "The name of the run.")
WEFT_SETTING(bool, overwrite_output_dir, false, .commands = saving,
  .help = "Replace an existing model in `output_dir`. If the run there has finished or has "
          "different settings, training starts from scratch.")
WEFT_SETTING(Choice<"auto float32 bfloat16 float16">, save_dtype, "auto", .commands = saving,
  .common_in = in_export,
  .spellings = float_spellings(),
  .help = "The dtype of the final or exported model. auto: the same as the source model.")
WEFT_SETTING(bool, merge, false, .commands = in_export,
  .common_in = in_export,
  .help = "Merge a LoRA adapter into its base model, and export the full model.")
WEFT_SETTING(Choice<"f32 f16 bf16 q8_0 q6_k q5_k_m q4_k_m q4_0">, quantization, "bf16",
  .commands = in_export, .common_in = in_export,
  .spellings = {{"f32", "float32 fp32"}, {"f16", "float16 fp16"}, {"bf16", "bfloat16"}},
  .help = "For an export to FILE.gguf: the format of its weights, as in llama-quantize.")
WEFT_SETTING(ByteSize, max_shard_size, ByteSize{5'000'000'000}, .commands = saving,
  .shown_default = "5GB",
  .help = "The maximum size of a weights file. A single larger tensor is not split.")
WEFT_SETTING(std::optional<double>, logging_steps, {}, .commands = in_train,
  .minimum = 1e-9, .maximum = 1e15, .spellings = {{"auto", "0"}}, .shown_default = "auto",
  .help = "Steps between progress lines. A value below 1 is a fraction of all steps. "
          "metrics.jsonl always has every step.")
WEFT_SETTING(bool, json, false, .commands = in_data | in_plan,
  .help = "Print JSON. `data`: one line of input_ids and labels per example. `plan`: one object.")
WEFT_END_GROUP

WEFT_GROUP(EvalSettings)
WEFT_SETTING(std::optional<bool>, do_eval, {}, .commands = in_train,
  .shown_default = "true if there is evaluation data",
  .help = "Evaluate at the end of training. Without other evaluation data, it uses the test split "
          "of `dataset`.")
WEFT_SETTING(Choice<"auto steps epoch no">, eval_strategy, "auto", .commands = in_train,
  .spellings = {{"no", "false"}},
  .aliases = {"evaluation_strategy"},
  .help = "When to evaluate during training. steps: every `eval_steps`. epoch: after each epoch. "
          "no: never, or only at the end with `do_eval`. auto: steps if `eval_steps` is given.")
WEFT_SETTING(std::optional<double>, eval_steps, {}, .commands = in_train,
  .minimum = 1e-9, .maximum = 1e15, .spellings = {{"auto", "0"}},
  .shown_default = "with `eval_strategy` steps: `logging_steps`, or else 500",
  .help = "Steps between evaluations. A value below 1 is a fraction of all steps.")
WEFT_SETTING(bool, eval_on_start, false, .commands = in_train,
  .help = "Also evaluate before training, as step 0.")
WEFT_SETTING(Choice<"loss perplexity accuracy reward rewards/accuracies rewards/margins">, metric_for_best_model, "loss",
  .commands = in_train,
  .spellings = {{"rewards/accuracies", "eval_rewards/accuracies"}, {"rewards/margins", "eval_rewards/margins"},
                {"reward", "eval_reward"}, {"loss", "eval_loss none"}, {"perplexity", "eval_perplexity"},
                {"accuracy", "eval_accuracy mean_token_accuracy eval_mean_token_accuracy"}},
  .help = "The evaluation metric that selects the best checkpoint, which is kept.")
WEFT_SETTING(std::optional<bool>, greater_is_better, {}, .commands = in_train,
  .shown_default = "false for loss and perplexity, otherwise true",
  .help = "Whether a higher `metric_for_best_model` is better.")
WEFT_SETTING(std::optional<int64_t>, early_stopping_patience, {}, .commands = in_train,
  .minimum = 1, .maximum = 1e9,
  .help = "Finish the run after this many evaluations in a row without a new best.")
WEFT_SETTING(double, early_stopping_threshold, 0, .commands = in_train, .minimum = 0,
  .help = "For early stopping, an evaluation must beat the best one by more than this.")
WEFT_SETTING(bool, load_best_model_at_end, false, .commands = in_train,
  .help = "Save the weights from the best evaluation as the final model, instead of the last "
          "weights.")
WEFT_END_GROUP

WEFT_GROUP(CheckpointSettings)
WEFT_SETTING(Choice<"steps epoch best no">, save_strategy, "steps", .commands = in_train,
  .spellings = {{"no", "false"}},
  .help = "When to save checkpoints. steps: by `save_steps` or `save_interval`. epoch: also after "
          "each epoch. best: only at a new best evaluation and at the end. no: only when the run "
          "is stopped early.")
WEFT_SETTING(std::optional<double>, save_steps, {}, .commands = in_train,
  .minimum = 1e-9, .maximum = 1e15, .spellings = {{"auto", "0 -1"}},
  .shown_default = "none; see `save_interval`",
  .help = "Steps between checkpoints. A value below 1 is a fraction of all steps.")
WEFT_SETTING(std::optional<Duration>, save_interval, {}, .commands = in_train,
  .minimum = 1, .maximum = 1e9, .shown_default = "30min, unless saving by steps or epochs",
  .help = "Time between checkpoints, such as 10min.")
WEFT_SETTING(std::optional<int64_t>, save_total_limit, {}, .commands = in_train, .minimum = 0,
  .maximum = 1e9, .spellings = {{"0", "none null -1"}},
  .shown_default = "2, or the resumed run's value",
  .help = "The number of recent checkpoints to keep, in addition to the best one. 0 or null: keep "
          "all.")
WEFT_SETTING(bool, save_optimizer_state, true, .commands = in_train,
  .help = "Include the optimizer state in checkpoints. false: checkpoints are a third of the "
          "size, and a resumed run resets the optimizer.")
WEFT_SETTING(std::optional<bool>, save_only_model, {}, .commands = in_train,
  .stands_for = "save_optimizer_state",
  .help = "The opposite of `save_optimizer_state`.")
WEFT_SETTING(bool, save_in_background, true, .commands = in_train,
  .help = "true: write checkpoints while training continues. false: pause training for each "
          "checkpoint, which needs no memory for a copy.")
WEFT_SETTING(std::string, resume, "auto", .commands = in_train, .is_path = true,
  .aliases = {"resume_from_checkpoint"},
  .help = "auto: resume from the latest checkpoint, if there is one. never: start from scratch. A "
          "checkpoint's path or a Hub repository: resume from there.")
WEFT_SETTING(bool, resume_with_changes, false, .commands = in_train,
  .help = "Resume from a checkpoint even if the data, model or hyperparameters have changed.")
WEFT_SETTING(std::optional<Duration>, training_time, {}, .commands = in_train,
  .minimum = 1, .maximum = 1e9, .shown_default = "no limit",
  .help = "A time limit for each launch, such as 8h or 90min. The run saves and stops within it.")
WEFT_SETTING(int64_t, max_skipped_updates, 3, .commands = in_train, .minimum = 1, .maximum = 1e9,
  .help = "Stop the run after this many consecutive steps with a NaN or infinite loss or "
          "gradient.")
WEFT_END_GROUP

WEFT_GROUP(DashboardSettings)
WEFT_SETTING(Names, report_to, {}, .commands = in_train,
  .common_in = in_train, .shown_default = "none",
  .help = "Where to log metrics: tensorboard, wandb, or all for both.")
WEFT_SETTING(std::optional<bool>, use_wandb, {}, .commands = in_train,
  .help = "true: adds wandb to `report_to`. false: removes it.")
WEFT_SETTING(std::string, logging_dir, "", .commands = in_train, .is_path = true,
  .shown_default = "<output_dir>/tensorboard",
  .help = "The folder for TensorBoard's event files.")
WEFT_SETTING(std::string, wandb_project, "", .commands = in_train,
  .shown_default = "WANDB_PROJECT, or weft",
  .help = "The Weights & Biases project.")
WEFT_SETTING(std::string, wandb_entity, "", .commands = in_train,
  .shown_default = "WANDB_ENTITY, or the API key's default",
  .help = "The Weights & Biases team.")
WEFT_END_GROUP

WEFT_GROUP(PushSettings)
WEFT_SETTING(bool, push_to_hub, false, .commands = in_train, .spellings = {{"false", "none null"}},
  .help = "Upload the model and its model card to the Hub.")
WEFT_SETTING(std::string, hub_model_id, "", .commands = pushing,
  .common_in = in_push, .shown_default = "the name of `output_dir`, under the token's owner",
  .help = "The Hub repository to upload to. It is created if needed.")
WEFT_SETTING(Choice<"end every_save checkpoint">, hub_strategy, "end", .commands = in_train,
  .spellings = {{"checkpoint", "all_checkpoints hubstrategy.checkpoint hubstrategy.all_checkpoints"},
                {"every_save", "hubstrategy.every_save"}, {"end", "none null hubstrategy.end"}},
  .help = "What to upload. end: the final model. every_save: also each checkpoint's model, in the "
          "background. checkpoint: like every_save, plus everything that `resume` needs.")
WEFT_SETTING(bool, hub_private_repo, true, .commands = pushing, .spellings = {{"true", "none null"}},
  .help = "true: create the repository as private, and refuse an existing public one. false: "
          "create it as public, and accept an existing public one.")
WEFT_SETTING(std::string, hub_revision, "", .commands = pushing, .shown_default = "main",
  .help = "The Hub branch to upload to and resume from.")
WEFT_SETTING(std::string, hub_token, "", .commands = pushing,
  .shown_default = "HF_TOKEN, or the token from `hf auth login`",
  .help = "A Hub token with write access. It is never printed or saved.")
WEFT_END_GROUP

WEFT_GROUP(GenerationSettings)
WEFT_SETTING(std::string, prompt, "", .commands = in_generate,
  .common_in = in_generate,
  .help = "The user's message, or the text to continue. Without it, `generate` reads `dataset`.")
WEFT_SETTING(std::string, system_prompt, "", .commands = generating | with_data,
  .common_in = in_chat, .affects_samples = true,
  .help = "A system message to put before each prompt to generate for, unless it has one. Rows "
          "that are scored with their own answers do not get it.")
WEFT_SETTING(std::optional<bool>, apply_chat_template, {}, .commands = with_rows,
  .affects_samples = true, .shown_default = "auto",
  .help = "true: format a text prompt as a chat. false: continue it as plain text. auto: true if "
          "the model has a chat template, but false for a `prompt` column, as in training.")
WEFT_SETTING(std::optional<int64_t>, max_new_tokens, {}, .commands = with_model,
  .common_in = generating, .affects_samples = true, .minimum = 1, .maximum = 1e9,
  .aliases = {"max_completion_length"}, .shown_default = "256; in GRPO and distillation 512; "
    "in `serve` no limit for a chat, and 16 for a completion",
  .help = "The maximum number of tokens to generate for each sample.")
WEFT_SETTING(std::optional<int64_t>, num_generations, {}, .commands = with_loss | in_generate,
  .common_in = in_generate, .affects_samples = true, .minimum = 1, .maximum = 1e5,
  .aliases = {"num_return_sequences"}, .shown_default = "1; in GRPO 8",
  .help = "The number of samples for each prompt.")
WEFT_SETTING(std::optional<int64_t>, num_generations_eval, {}, .commands = with_loss,
  .minimum = 1, .maximum = 1e5, .belongs_to = "num_generations",
  .shown_default = "`num_generations`",
  .help = "The number of samples for each prompt of an evaluation.")
WEFT_SETTING(std::optional<double>, temperature, {}, .commands = with_model,
  .common_in = generating, .affects_samples = true, .minimum = 0, .maximum = 1e6,
  .shown_default = "0; 1 with `top_p`, `top_k`, `min_p` or several samples, and in GRPO, "
                   "distillation and `serve`",
  .help = "The sampling temperature. 0: greedy decoding.")
WEFT_SETTING(int64_t, top_k, 0, .commands = with_model, .affects_samples = true,
  .minimum = 0, .maximum = 1e9,
  .spellings = {{"0", "-1 none null"}},
  .help = "Sample from this many of the most likely tokens. 0: from all.")
WEFT_SETTING(double, top_p, 1, .commands = with_model, .affects_samples = true,
  .minimum = 0, .maximum = 1,
  .help = "Nucleus sampling: sample from the smallest set of most likely tokens whose "
          "probabilities add up to this.")
WEFT_SETTING(double, min_p, 0, .commands = with_model, .affects_samples = true,
  .minimum = 0, .maximum = 1,
  .spellings = {{"0", "none null"}},
  .help = "Sample from the tokens whose probability is at least this × the most likely token's.")
WEFT_SETTING(double, repetition_penalty, 1, .commands = with_model, .affects_samples = true,
  .minimum = 1e-3, .maximum = 1e3,
  .help = "Above 1, makes the tokens of the prompt and of the text so far less likely, as in "
          "transformers.")
WEFT_SETTING(Names, stop, {}, .commands = with_model, .affects_samples = true,
  .is_literal = true,
  .help = "Stop strings: a sample's text ends before the first that appears. On the command line, "
          "`\\n` is a newline.")
WEFT_SETTING(std::optional<int64_t>, max_num_seqs, {},
  .commands = with_loss | in_generate | in_serve,
  .minimum = 1, .maximum = 1e5, .shown_default = "auto",
  .help = "The most sequences that one process generates at once. auto: 64 (256 on a GPU), or "
          "fewer to fit `memory_limit`.")
WEFT_SETTING(Names, tools, {}, .commands = with_rows, .affects_samples = true,
  .help = "Python functions that the model may call while it generates, each as `FILE.py:function` "
          "or a dotted import path.")
WEFT_SETTING(std::optional<int64_t>, max_tool_calling_iterations, {},
  .commands = with_loss | in_generate, .affects_samples = true, .minimum = 0, .maximum = 1e9,
  .shown_default = "no limit",
  .help = "The most turns of a sample whose tool calls are run.")
WEFT_SETTING(Duration, tool_timeout, Duration{300}, .commands = with_loss | in_generate,
  .minimum = 0.01, .maximum = 1e7, .shown_default = "5min",
  .help = "A tool call that takes longer gives the model an error as its result.")
WEFT_END_GROUP

WEFT_GROUP(ServerSettings)
WEFT_SETTING(std::string, host, "127.0.0.1", .commands = in_serve, .common_in = in_serve,
  .is_per_host = true,
  .help = "The address to listen on. Any but a loopback address needs `api_key`.")
WEFT_SETTING(int64_t, port, 8000, .commands = in_serve, .common_in = in_serve,
  .is_per_host = true, .minimum = 0, .maximum = 65535,
  .help = "The port to listen on. 0: any free port.")
WEFT_SETTING(std::string, api_key, "", .commands = in_serve, .common_in = in_serve,
  .is_per_host = true, .shown_default = "$WEFT_API_KEY",
  .help = "The key that clients must send. Prefer the variable: other users can see a flag.")
WEFT_SETTING(std::string, served_model_name, "", .commands = in_serve, .common_in = in_serve,
  .shown_default = "`model`",
  .help = "The name by which requests ask for the model.")
WEFT_SETTING(std::optional<int64_t>, max_model_len, {}, .commands = in_serve,
  .minimum = 2, .maximum = 1e9, .shown_default = "the model's context length, or what fits",
  .help = "The most tokens of a prompt and its answer together.")
WEFT_SETTING(int64_t, max_queued_requests, 256, .commands = in_serve,
  .minimum = 0, .maximum = 1e4,
  .help = "The most requests that may wait for a place in the batch. Others get status 429.")
WEFT_END_GROUP

WEFT_GROUP(RewardSettings)
WEFT_SETTING(Names, reward_funcs, {}, .commands = with_data,
  .common_in = in_eval, .affects_samples = true, .is_regex = true,
  .help = "What scores generated answers, in GRPO and in evaluations: exact_match, last_number, "
          "valid_json, `regex:PATTERN`, `FILE.py:function`, a dotted import path, or a reward "
          "model's folder or Hub id.")
WEFT_SETTING(Numbers, reward_weights, {}, .commands = with_loss, .affects_samples = true,
  .minimum = -1e9, .maximum = 1e9,
  .belongs_to = "reward_funcs", .shown_default = "1 each",
  .help = "The weight of each of `reward_funcs` in `reward`, which is their weighted sum.")
WEFT_END_GROUP
