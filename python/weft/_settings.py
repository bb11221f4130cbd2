"""The settings' types and help. `weft --help-python` writes this from their declaration."""

# fmt: off
# ruff: noqa: E501
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, TypedDict

from weft._types import Data, Functions, Prompts, Text


class _doctor(TypedDict, total=False):
    clear_cache: Annotated[bool | None, "Remove cached tokenized data and data sets passed from Python, unless a run is using them. (default: false)"]


class _export(TypedDict, total=False):
    merge: Annotated[bool | None, "Merge a LoRA adapter into its base model, and export the full model. (default: false)"]
    quantization: Annotated[Literal["f32", "f16", "bf16", "q8_0", "q6_k", "q5_k_m", "q4_k_m", "q4_0"] | None, "For an export to FILE.gguf: the format of its weights, as in llama-quantize. Choices: f32, f16, bf16, q8_0, q6_k, q5_k_m, q4_k_m, q4_0. (default: bf16)"]


class _generate(TypedDict, total=False):
    prompt: Annotated[Prompts | None, "The user's message, or the text to continue. Without it, generate reads dataset."]


class _plan(TypedDict, total=False):
    devices: Annotated[int | None, "Plan for this many accelerators, and list their possible meshes, best first. (default: the processes of nproc or mesh, on this machine)"]
    gpu: Annotated[Literal["t4", "a10", "a10g", "a30", "a40", "a100", "a100-40gb", "l4", "l40", "l40s", "rtx-a6000", "rtx-6000-ada", "rtx-3090", "rtx-4090", "rtx-5090", "h100-pcie", "h100-nvl", "h100", "h200-nvl", "h200", "b200"] | None, "Plan for this GPU model, using its memory and speed. Choices: t4, a10, a10g, a30, a40, a100, a100-40gb, l4, l40, l40s, rtx-a6000, rtx-6000-ada, rtx-3090, rtx-4090, rtx-5090, h100-pcie, h100-nvl, h100, h200-nvl, h200, b200."]
    tpu: Annotated[Text | None, "Plan for this TPU slice, such as v3-8 or v5e-16, using its device count, memory and speed."]
    network_gbps: Annotated[float | None, "Plan for a network on which each device sends this many gigabits per second to other hosts. On CPUs, all ranks then count as being on different hosts. (default: 200 for a GPU)"]


class _train_data_plan(TypedDict, total=False):
    dataset_streaming: Annotated[bool | None, "With max_steps, download and read only the first rows, as many as the run needs. shuffle then defaults to false. (default: false) Also: streaming"]


class _train_eval_data_plan(TypedDict, total=False):
    add_tokens: Annotated[Text | Sequence[Text] | None, "Tokens to add to the tokenizer. The embedding is resized, and the new tokenizer is saved with the output model."]
    add_special_tokens: Annotated[Text | Sequence[Text] | None, "Like add_tokens, for special tokens such as an end-of-turn token."]
    cache_limit: Annotated[str | float | None, "Size limit for cached tokenized data and data sets passed from Python. The least recently used are removed first. (default: 20GB)"]
    dataset_weights: Annotated[str | Sequence[float] | None, "Mixing weights: each source's share of the examples, such as 3,1. Sources that are too small are repeated. (default: proportional to their sizes)"]
    dataset_stopping_strategy: Annotated[Literal["all_exhausted", "first_exhausted"] | None, "When an epoch of weighted sources ends. all_exhausted: once every source has been seen in full. first_exhausted: once one has, so that none is repeated. Choices: all_exhausted, first_exhausted. (default: all_exhausted)"]
    dataset_text_field: Annotated[Text | None, "The column that holds the text. Short for columns text=NAME. As in TRL, it is ignored for chat data."]
    max_train_samples: Annotated[int | None, "Read at most this many rows of dataset. (default: all)"]
    deduplicate: Annotated[bool | None, "Leave out each example of dataset whose tokens and targets equal an earlier one's. (default: false)"]
    overwrite_cache: Annotated[bool | None, "Tokenize again even if the tokens are cached. (default: false)"]
    max_length: Annotated[int | None, "Maximum sequence length in tokens. Longer plain text, and input_ids without labels, are split into chunks. Other examples follow truncation. 0 or null: the model's context length. (default: the model's context length, at most 2048) Also: max_sequence_length, max_seq_length"]
    truncation: Annotated[bool | None, "true: truncate chats, completions and preference pairs at max_length. false: keep them whole, up to the model's context length. (default: true if max_length is given)"]
    on_long_row: Annotated[Literal["auto", "truncate", "drop"] | None, "What to do with a row that is longer than max_length. auto: split plain text, and follow truncation for other rows. truncate: also truncate a text column, as TRL does. drop: split plain text, and leave other rows out, as axolotl does. Choices: auto, truncate, drop. (default: auto)"]
    packing: Annotated[bool | None, "Pack whole examples into rows of up to max_length tokens. Packed examples do not attend to each other. (default: false)"]
    assistant_only_loss: Annotated[bool | None, "true: compute the loss only on the assistant's turns of a chat. false: on all turns. (default: true)"]
    completion_only_loss: Annotated[bool | None, "true: compute the loss only on the completion. false: on the prompt too. It also sets assistant_only_loss; if both are given and either is true, both are true. (default: true)"]
    objective: Annotated[Literal["auto", "sft", "dpo", "simpo", "orpo", "kto", "grpo", "distill", "reward", "classify"] | None, "The training method. auto: distill with a teacher_model, grpo with reward_funcs and rows without answers, dpo for rows with chosen and rejected, kto for rows with a label of true or false, and otherwise sft. sft on pairs learns the chosen answers. reward trains a reward model on pairs, and classify a classifier on text and label. Choices: auto, sft, dpo, simpo, orpo, kto, grpo, distill, reward, classify. (default: auto)"]
    reward_funcs: Annotated[Functions | None, "What scores generated answers, in GRPO and in evaluations: exact_match, last_number, valid_json, regex:PATTERN, FILE.py:function, a dotted import path, or a reward model's folder or Hub id."]


class _train_eval_data_plan_generate(TypedDict, total=False):
    dataset: Annotated[Data | None, "The data: files, globs, folders, save_to_disk folders or Hub ids. Several sources are concatenated. Also: dataset_name, train_dataset"]
    dataset_options: Annotated[str | Mapping[str, Any] | Sequence[Mapping[str, Any]] | None, "For each source of dataset, a mapping that selects its rows and renames or formats its columns, such as {split: 'train[:10%]'}."]
    dataset_config: Annotated[Text | None, "The config name of a Hub data set. To set it for one source, write that source as ID:CONFIG@REVISION. (default: the data set's default) Also: dataset_config_name"]
    dataset_train_split: Annotated[Text | None, "The split of dataset to train on, if it has splits. (default: train)"]
    eval_dataset: Annotated[Data | None, "The evaluation data. train evaluates on it and never trains on its files. eval and generate read it instead of dataset."]
    eval_dataset_options: Annotated[str | Mapping[str, Any] | Sequence[Mapping[str, Any]] | None, "Like dataset_options, for eval_dataset."]
    eval_split: Annotated[float | None, "The number of examples of dataset to hold out for evaluation. A value below 1 is a fraction. (default: 0) Also: test_split_size"]
    columns: Annotated[str | Mapping[str, str] | None, "Maps weft's column names to the data set's, such as prompt=question,completion=answer. (default: detected)"]
    sample_by: Annotated[Literal["document", "paragraph", "line"] | None, "What counts as one example in a plain text file. Choices: document, paragraph, line. (default: document)"]
    on_bad_row: Annotated[Literal["error", "skip"] | None, "What to do with an invalid row. error: stop. skip: leave it out, and report how many were skipped. Choices: error, skip. (default: error)"]
    system_prompt: Annotated[Text | None, "A system message to put before each prompt to generate for, unless it has one. Rows that are scored with their own answers do not get it."]
    apply_chat_template: Annotated[bool | None, "true: format a text prompt as a chat. false: continue it as plain text. auto: true if the model has a chat template, but false for a prompt column, as in training. (default: auto)"]
    tools: Annotated[Functions | None, "Python functions that the model may call while it generates, each as FILE.py:function or a dotted import path."]


class _train_eval_data_plan_generate_export(TypedDict, total=False):
    model_revision: Annotated[Text | None, "The Hub branch, tag or commit of model. For a .easy file, it applies to base_model. (default: main)"]
    checkpoint_path: Annotated[Text | None, "The weights to start from. Replaces model. If it is a .easy file, the value of model becomes base_model. Also: ckpt_path"]
    interleaved_rotary: Annotated[bool | None, "Set to true for a .easy file from before 2023-10-30, whose q and k use the interleaved RoPE layout. (default: auto)"]
    model_config: Annotated[str | Mapping[str, Any] | None, "Overrides for fields of config.json, such as rope_theta=1e6. They are saved with the output model."]
    tokenizer: Annotated[Text | None, "The tokenizer's Hub id or folder. Not needed for data that already has input_ids. (default: the model's) Also: tokenizer_name"]
    tokenizer_revision: Annotated[Text | None, "The Hub branch, tag or commit of tokenizer. (default: main)"]
    chat_template: Annotated[Text | None, "The chat template: a Jinja file, Jinja text, or one of chatml, llama3, gemma, phi3 and alpaca. It is saved with the output model. (default: the tokenizer's) Also: chat_template_path"]
    fallback_chat_template: Annotated[Text | None, "Like chat_template, but used only if the tokenizer has none."]
    chat_template_kwargs: Annotated[str | Mapping[str, Any] | None, "Variables for the chat template, such as enable_thinking=false. A row's own chat_template_kwargs column takes precedence."]
    chat_template_time: Annotated[Text | None, "The date and time that a chat template's strftime_now sees, such as 2025-07-26 or 2025-07-26T09:30:00. (default: the day that the run started)"]
    eos_token: Annotated[Text | None, "The end-of-sequence token, at which the trained model stops generating. It is saved in the output's tokenizer. (default: the tokenizer's)"]
    dialect: Annotated[Literal["auto", "weft", "trl", "axolotl", "llama_factory", "easydel"] | None, "Which tool the settings were written for. They then have that tool's meanings and defaults. auto: recognized from the file's keys. Choices: auto, weft, trl, axolotl, llama_factory, easydel. (default: auto)"]


class _train_eval_data_plan_generate_export_doctor(TypedDict, total=False):
    cache_dir: Annotated[Text | None, "The folder for downloads and tokenized data. (default: huggingface_hub's cache and ~/.cache/weft)"]


class _train_eval_data_plan_generate_export_push(TypedDict, total=False):
    model: Annotated[Text | None, "The model: a Hub id, folder, checkpoint, LoRA adapter or EasyDeL .easy file. A config.json without weights trains from scratch. Also: model_name_or_path, model_huggingface_repo_id"]
    base_model: Annotated[Text | None, "For an adapter: the base model to use instead of the one in its config. For a .easy file: the Hub id, folder or config.json that supplies the config and tokenizer."]


class _train_eval_data_plan_generate_export_push_doctor(TypedDict, total=False):
    env: Annotated[str | Mapping[str, str] | None, "Environment variables for weft and the processes that it starts, such as WANDB_MODE=offline."]


class _train_eval_plan(TypedDict, total=False):
    beta: Annotated[float | None, "DPO, KTO and SimPO: scales log-probabilities into rewards. ORPO: the weight of the odds ratio. GRPO: the weight of the KL penalty. Distillation: 0 is forward KL, 1 is reverse KL, and values between are the generalized Jensen-Shannon divergence. (default: 0.1; GRPO 0; distillation 0.5, or 1 on rows without answers) Also: dpo_beta"]
    simpo_gamma: Annotated[float | None, "SimPO's target margin between the chosen and the rejected answer's rewards. (default: 0.5)"]
    loss_type: Annotated[Literal["auto", "nll", "sigmoid", "hinge", "ipo", "robust", "cdpo", "sigmoid_norm", "apo_zero", "apo_down", "nca_pair", "bco_pair", "sppo_hard", "sft", "kto", "apo_zero_unpaired", "dapo", "grpo", "dr_grpo", "bnpo", "cispo"] | Sequence[str] | None, "The loss function, by TRL's name. auto: nll for SFT, sigmoid for DPO, kto for KTO and dapo for GRPO. DPO takes a list, and adds the losses up. For SimPO and ORPO, set objective instead. Choices: auto, nll, sigmoid, hinge, ipo, robust, cdpo, sigmoid_norm, apo_zero, apo_down, nca_pair, bco_pair, sppo_hard, sft, kto, apo_zero_unpaired, dapo, grpo, dr_grpo, bnpo, cispo. (default: auto)"]
    loss_weights: Annotated[str | Sequence[float] | None, "DPO: the weight of each loss in loss_type. (default: 1 each)"]
    label_smoothing: Annotated[float | None, "For DPO's robust and cdpo losses: the probability that a pair is the wrong way round. (default: 0)"]
    desirable_weight: Annotated[float | None, "KTO: the weight of the good answers' losses. (default: 1)"]
    undesirable_weight: Annotated[float | None, "KTO: the weight of the bad answers' losses. (default: 1)"]
    center_rewards_coefficient: Annotated[float | None, "Reward models: adds this × (chosen reward + rejected reward)² to a pair's loss, which keeps the rewards near 0. (default: 0)"]
    ref_model: Annotated[Text | None, "The reference model of DPO, KTO and GRPO. It must use the same tokenizer as model. (default: the model that the run starts from) Also: ref_model_name_or_path"]
    label_smoothing_factor: Annotated[float | None, "Label smoothing: the fraction of each target's probability that is spread over the vocabulary. (default: 0)"]
    z_loss: Annotated[float | None, "The z-loss coefficient. Adds this × logsumexp² to each target token's loss, which keeps the logits small. (default: 0)"]
    output_router_logits: Annotated[bool | None, "Add the load-balancing loss of an MoE model. (default: the model's)"]
    router_aux_loss_coef: Annotated[float | None, "The coefficient of the MoE load-balancing loss. Setting it turns that loss on. (default: the model's)"]
    teacher_model: Annotated[Text | None, "The model to distill from. It must use the same tokenizer as model. Also: teacher_model_name_or_path"]
    teacher_model_revision: Annotated[Text | None, "The Hub branch, tag or commit of teacher_model. (default: main)"]
    lmbda: Annotated[float | None, "Distillation: the share of rows whose answer is replaced by the student's own sample. (default: 0.5; 1 on rows without answers; 0 on plain text)"]
    micro_batch_size: Annotated[int | None, "The most rows that one process computes at once. auto: up to 2048 tokens (16384 on a GPU), or fewer to fit memory_limit. (default: auto)"]
    loss_chunk: Annotated[int | None, "The most tokens whose logits are in memory at once. auto: 512 (4096 on a GPU), or fewer to fit memory_limit. (default: auto)"]
    offload: Annotated[Literal["auto", "none", "optimizer", "all"] | None, "What to move from GPU to CPU memory. none: nothing. optimizer: the optimizer state. all: the optimizer state and the weights. auto: offload only if the job does not fit otherwise. Choices: auto, none, optimizer, all. (default: auto)"]
    partition_rules: Annotated[str | Sequence[Sequence[Any]] | None, "How weights are sharded: a list of [regex, [axes or null for each dimension]]. (default: built in)"]
    custom_rule: Annotated[str | Sequence[Sequence[Any]] | None, "EasyDeL's form of partition_rules. A rule may use EasyDeL's weight names, and its axes then follow EasyDeL's order of dimensions."]
    print_sharding: Annotated[bool | None, "Print each weight with its partition rule and its shard. (default: false)"]
    prepare_only: Annotated[bool | None, "Only download and tokenize into the caches, so that the job can later run offline. (default: false)"]
    num_generations_eval: Annotated[int | None, "The number of samples for each prompt of an evaluation. (default: num_generations)"]
    reward_weights: Annotated[str | Sequence[float] | None, "The weight of each of reward_funcs in reward, which is their weighted sum. (default: 1 each)"]


class _train_eval_plan_generate(TypedDict, total=False):
    dataset_test_split: Annotated[Text | None, "The split to evaluate on. It is taken from eval_dataset if that is given, otherwise from dataset. (default: for eval_dataset: test, or else validation)"]
    max_eval_samples: Annotated[int | None, "Evaluate on, or generate for, at most this many rows. (default: all)"]
    seed: Annotated[int | None, "Random seed for data order, weight initialization and sampling. (default: 42)"]
    torch_dtype: Annotated[Literal["auto", "float32", "bfloat16", "float16"] | None, "Sets dtype, unless dtype or bf16 is given. Choices: auto, float32, bfloat16, float16."]
    attn_mechanism: Annotated[Literal["auto", "flash", "ring", "vanilla"] | None, "The attention implementation. flash: blockwise, without storing the score matrix. ring: blockwise, passing keys between the sp ranks. vanilla: stores the full score matrix. Choices: auto, flash, ring, vanilla. (default: auto) Also: attn_implementation"]
    use_flash_attention: Annotated[bool | None, "true: sets attn_mechanism to flash. false: no effect. Also: use_flash_attention_2"]
    memory_limit: Annotated[str | float | None, "The memory budget per process, such as 3GB. On a GPU, this is GPU memory. Settings left at auto are chosen to fit it. (default: the process's share of free memory)"]
    mesh: Annotated[str | Sequence[int] | Mapping[str, int] | None, "The number of ranks along dp (data parallel), fsdp (fully sharded data parallel), tp (tensor parallel) and sp (sequence parallel). One size may be -1 to use the remaining ranks. sp may be left out. Sizes can also go by name, which ep (expert parallel) needs: dp=2,fsdp=-1,ep=4. (default: 1,-1,1,1) Also: sharding_array, sharding_axis_dims"]
    max_new_tokens: Annotated[int | None, "The maximum number of tokens to generate for each sample. (default: 256; in GRPO and distillation 512; in serve no limit for a chat, and 16 for a completion) Also: max_completion_length"]
    num_generations: Annotated[int | None, "The number of samples for each prompt. (default: 1; in GRPO 8) Also: num_return_sequences"]
    temperature: Annotated[float | None, "The sampling temperature. 0: greedy decoding. (default: 0; 1 with top_p, top_k, min_p or several samples, and in GRPO, distillation and serve)"]
    top_k: Annotated[int | None, "Sample from this many of the most likely tokens. 0: from all. (default: 0)"]
    top_p: Annotated[float | None, "Nucleus sampling: sample from the smallest set of most likely tokens whose probabilities add up to this. (default: 1)"]
    min_p: Annotated[float | None, "Sample from the tokens whose probability is at least this × the most likely token's. (default: 0)"]
    repetition_penalty: Annotated[float | None, "Above 1, makes the tokens of the prompt and of the text so far less likely, as in transformers. (default: 1)"]
    stop: Annotated[Text | Sequence[Text] | None, "Stop strings: a sample's text ends before the first that appears. On the command line, \\n is a newline."]
    max_num_seqs: Annotated[int | None, "The most sequences that one process generates at once. auto: 64 (256 on a GPU), or fewer to fit memory_limit. (default: auto)"]
    max_tool_calling_iterations: Annotated[int | None, "The most turns of a sample whose tool calls are run. (default: no limit)"]
    tool_timeout: Annotated[str | float | None, "A tool call that takes longer gives the model an error as its result. (default: 5min)"]


class _train_eval_plan_generate_doctor(TypedDict, total=False):
    device: Annotated[Literal["auto", "cpu", "cuda", "tpu"] | None, "The device to compute on. auto: a GPU or TPU if there is one, otherwise the CPU. Choices: auto, cpu, cuda, tpu. (default: auto) Also: backend"]
    use_cpu: Annotated[bool | None, "true: sets device to cpu. false: no effect. Also: no_cuda"]
    nproc: Annotated[int | None, "The number of processes to start on this host. (default: one per GPU, or without GPUs one per NUMA node; 1 if a launcher starts one process per GPU)"]
    coordinator_address: Annotated[Text | None, "For multi-host jobs: the host of process 0 and a free port on it, as HOST:PORT. (default: from srun or torchrun)"]
    num_processes: Annotated[int | None, "For multi-host jobs: how many times the command is started. With nproc, that is once per host. (default: from srun or torchrun)"]
    process_id: Annotated[int | None, "For multi-host jobs: this process's index, from 0 to num_processes - 1. (default: from srun or torchrun)"]
    timeout: Annotated[str | float | None, "How long to wait for a rank that makes no progress. A number without a unit is seconds. (default: 10min) Also: ddp_timeout"]


class _train_eval_plan_generate_export(TypedDict, total=False):
    load_in_4bit: Annotated[bool | None, "Quantize the frozen linear layers of the transformer blocks to 4-bit NF4, as in QLoRA. export writes their dequantized values. (default: false; true for an adapter that was trained in 4 bits)"]
    dtype: Annotated[Literal["auto", "float32", "bfloat16"] | None, "Compute precision. bfloat16: mixed precision, with master weights in param_dtype. float32: full precision. auto: bfloat16 if the device supports it natively. For export, the same as save_dtype. Choices: auto, float32, bfloat16. (default: auto)"]
    bf16: Annotated[bool | None, "true: sets dtype to bfloat16. false: sets it to float32."]


class _train_plan(TypedDict, total=False):
    from_scratch: Annotated[bool | None, "Take only the config and tokenizer of model, and start from random weights. (default: false)"]
    shuffle: Annotated[bool | None, "Shuffle the training data each epoch. (default: true)"]
    total_batch_size: Annotated[int | None, "Batch size summed over all devices, before gradient accumulation. In GRPO it counts completions, as in TRL. (default: 8)"]
    per_device_train_batch_size: Annotated[int | None, "Batch size per data-parallel device. Sets total_batch_size to this × dp × fsdp × ep."]
    gradient_accumulation_steps: Annotated[int | None, "Each optimizer step uses this × total_batch_size rows. Only that global batch size matters: micro_batch_size decides how it is split to fit in memory. (default: 1)"]
    num_train_epochs: Annotated[float | None, "The number of passes over the data. May be a fraction. (default: 1)"]
    max_steps: Annotated[int | None, "The number of optimizer steps. Overrides num_train_epochs, and repeats the data if needed. -1: not set."]
    max_training_steps: Annotated[int | None, "EasyDeL's limit, counted in batches. Sets max_steps to this ÷ gradient_accumulation_steps. The run ends earlier if num_train_epochs is reached first."]
    optimizer: Annotated[Literal["adamw", "adamw_8bit", "muon", "lion", "adafactor"] | None, "The optimizer. Names from transformers, such as adamw_torch_fused, work too. Choices: adamw, adamw_8bit, muon, lion, adafactor. (default: adamw) Also: optim"]
    muon_momentum: Annotated[float | None, "Muon's momentum. (default: 0.95)"]
    muon_adjust_lr: Annotated[Literal["original", "match_rms_adamw"] | None, "How Muon scales the learning rate for a matrix's shape, as in PyTorch. With match_rms_adamw, a learning rate that was tuned for AdamW suits Muon too. Choices: original, match_rms_adamw. (default: original) Also: adjust_lr_fn"]
    learning_rate: Annotated[float | None, "The peak learning rate. (default: 2e-5, with LoRA 2e-4; preference tuning and GRPO 1e-6, with LoRA 1e-5; from scratch 6e-4)"]
    scale_lr_for_lora: Annotated[bool | None, "true: with LoRA, the default learning_rate is ten times that of full fine-tuning. false: it is the same, as in TRL. (default: true)"]
    embedding_learning_rate: Annotated[float | None, "The peak learning rate of the token embedding and the LM head. It follows the same schedule. (default: learning_rate) Also: embedding_lr"]
    learning_rate_end: Annotated[float | None, "The learning rate that the schedule decays to. (default: 0)"]
    scheduler: Annotated[Literal["linear", "cosine", "constant", "wsd"] | None, "The learning-rate schedule after warm-up; wsd is warmup-stable-decay. Names from transformers and EasyDeL work too. Choices: linear, cosine, constant, wsd. (default: linear) Also: lr_scheduler_type"]
    warmup_steps: Annotated[float | None, "The number of warm-up steps. A value below 1 is a fraction of all steps. (default: 0)"]
    warmup_ratio: Annotated[float | None, "Warm-up as a fraction of all steps. Sets warmup_steps."]
    decay_steps: Annotated[float | None, "For the wsd schedule, the number of final steps over which the learning rate decays. A value below 1 is a fraction of all steps. (default: 0.1)"]
    lr_scheduler_kwargs: Annotated[str | Mapping[str, Any] | None, "Scheduler options as in transformers, such as min_lr_rate=0.1 or decay_type=linear."]
    weight_decay: Annotated[float | None, "Weight decay. It is not applied to norms and biases. (default: 0)"]
    max_grad_norm: Annotated[float | None, "Clip the gradient to this norm. 0 or null: no clipping. (default: 1)"]
    adam_beta1: Annotated[float | None, "Adam's beta1: the decay rate of the gradient's moving average. (default: 0.9)"]
    adam_beta2: Annotated[float | None, "Adam's beta2: the decay rate of the squared gradient's moving average. (default: 0.999)"]
    adam_epsilon: Annotated[float | None, "Adam's epsilon, which is added to the denominator. (default: 1e-08)"]
    frozen_weights: Annotated[Text | Sequence[Text] | None, "Regexes for the names of weights to freeze."]
    trainable_layers: Annotated[int | None, "Train only this many of the last transformer blocks, or if negative of the first, and freeze all other weights. (default: all)"]
    lora_rank: Annotated[int | None, "The LoRA rank. Above 0: train a LoRA adapter and freeze the model's weights. 0: full fine-tuning. (default: 0, or the adapter's) Also: lora_r"]
    use_peft: Annotated[bool | None, "true: train with LoRA, at rank 16 unless lora_rank is given. false: no LoRA."]
    lora_alpha: Annotated[float | None, "LoRA's alpha. The adapter's output is scaled by alpha ÷ rank. (default: 2 × rank)"]
    use_rslora: Annotated[bool | None, "Rank-stabilized LoRA: scale by alpha ÷ the square root of the rank. (default: false)"]
    use_dora: Annotated[bool | None, "DoRA: also learn the magnitude of each row of the adapted weights. (default: false, or the adapter's)"]
    lora_dropout: Annotated[float | None, "Dropout probability for the adapter's inputs. (default: 0, or the adapter's)"]
    lora_targets: Annotated[Text | Sequence[Text] | None, "The modules that get LoRA: name suffixes such as q_proj,v_proj, or regexes that match whole names. peft-default: those that PEFT picks, usually q_proj,v_proj. (default: all-linear) Also: lora_target_modules"]
    lora_modules_to_save: Annotated[Text | Sequence[Text] | None, "Modules to train in full alongside the adapter, such as embed_tokens,lm_head. Also: modules_to_save"]
    neftune_noise_alpha: Annotated[float | None, "NEFTune, in SFT: adds uniform noise of up to this ÷ √(example length × hidden size) to the embeddings while training. (default: 0)"]
    epsilon: Annotated[float | None, "GRPO: clips the probability ratio at 1 - this. (default: 0.2)"]
    epsilon_high: Annotated[float | None, "GRPO: clips the probability ratio at 1 + this, or for cispo at this. (default: epsilon; 5 for cispo)"]
    scale_rewards: Annotated[Literal["group", "batch", "none"] | None, "GRPO: divides advantages by the standard deviation of the group's rewards, by that of the batch's, or by nothing. Choices: group, batch, none. (default: group)"]
    importance_sampling_level: Annotated[Literal["token", "sequence"] | None, "GRPO: a probability ratio for each token, or one for each completion, as in GSPO. Choices: token, sequence. (default: token)"]
    num_iterations: Annotated[int | None, "GRPO: the number of optimizer steps on each batch of samples. (default: 1)"]
    mask_truncated_completions: Annotated[bool | None, "GRPO: leave completions that reach the token limit out of the loss. (default: false)"]
    use_bias_correction_kl: Annotated[bool | None, "GRPO: multiply the KL penalty by the probability ratio, which makes its gradient unbiased. (default: true)"]
    log_completions: Annotated[bool | None, "Write every sample that is trained on to completions.jsonl. (default: false)"]
    param_dtype: Annotated[Literal["float32", "bfloat16"] | None, "The dtype of the master weights. With bfloat16, updates use stochastic rounding. Choices: float32, bfloat16. (default: float32)"]
    gradient_checkpointing: Annotated[bool | str | None, "Recompute activations in the backward pass to save memory. true or nothing_saveable: recompute every transformer block. false or checkpoint_dots: recompute only norms and activation functions, and on a GPU not even those if they fit. everything_saveable: recompute nothing. auto: recompute as few blocks as memory allows, but all of them on a CPU with load_in_4bit and no memory_limit. (default: auto)"]
    reduce_dtype: Annotated[Literal["float32", "bfloat16"] | None, "The dtype in which gradients travel between ranks. bfloat16 halves that traffic, and rounds each rank's gradient. Choices: float32, bfloat16. (default: float32)"]
    profile: Annotated[bool | None, "At the end, print the time per step spent in each kernel and collective. (default: false)"]
    run_name: Annotated[Text | None, "The name of the run. (default: the model's name and a hash of the settings) Also: model_name"]
    logging_steps: Annotated[float | None, "Steps between progress lines. A value below 1 is a fraction of all steps. metrics.jsonl always has every step. (default: auto)"]
    do_eval: Annotated[bool | None, "Evaluate at the end of training. Without other evaluation data, it uses the test split of dataset. (default: true if there is evaluation data)"]
    eval_strategy: Annotated[Literal["auto", "steps", "epoch", "no"] | None, "When to evaluate during training. steps: every eval_steps. epoch: after each epoch. no: never, or only at the end with do_eval. auto: steps if eval_steps is given. Choices: auto, steps, epoch, no. (default: auto) Also: evaluation_strategy"]
    eval_steps: Annotated[float | None, "Steps between evaluations. A value below 1 is a fraction of all steps. (default: with eval_strategy steps: logging_steps, or else 500)"]
    eval_on_start: Annotated[bool | None, "Also evaluate before training, as step 0. (default: false)"]
    metric_for_best_model: Annotated[Literal["loss", "perplexity", "accuracy", "reward", "rewards/accuracies", "rewards/margins"] | None, "The evaluation metric that selects the best checkpoint, which is kept. Choices: loss, perplexity, accuracy, reward, rewards/accuracies, rewards/margins. (default: loss)"]
    greater_is_better: Annotated[bool | None, "Whether a higher metric_for_best_model is better. (default: false for loss and perplexity, otherwise true)"]
    early_stopping_patience: Annotated[int | None, "Finish the run after this many evaluations in a row without a new best."]
    early_stopping_threshold: Annotated[float | None, "For early stopping, an evaluation must beat the best one by more than this. (default: 0)"]
    load_best_model_at_end: Annotated[bool | None, "Save the weights from the best evaluation as the final model, instead of the last weights. (default: false)"]
    save_strategy: Annotated[Literal["steps", "epoch", "best", "no"] | None, "When to save checkpoints. steps: by save_steps or save_interval. epoch: also after each epoch. best: only at a new best evaluation and at the end. no: only when the run is stopped early. Choices: steps, epoch, best, no. (default: steps)"]
    save_steps: Annotated[float | None, "Steps between checkpoints. A value below 1 is a fraction of all steps. (default: none; see save_interval)"]
    save_interval: Annotated[str | float | None, "Time between checkpoints, such as 10min. (default: 30min, unless saving by steps or epochs)"]
    save_total_limit: Annotated[int | None, "The number of recent checkpoints to keep, in addition to the best one. 0 or null: keep all. (default: 2, or the resumed run's value)"]
    save_optimizer_state: Annotated[bool | None, "Include the optimizer state in checkpoints. false: checkpoints are a third of the size, and a resumed run resets the optimizer. (default: true)"]
    save_only_model: Annotated[bool | None, "The opposite of save_optimizer_state."]
    save_in_background: Annotated[bool | None, "true: write checkpoints while training continues. false: pause training for each checkpoint, which needs no memory for a copy. (default: true)"]
    resume: Annotated[Text | None, "auto: resume from the latest checkpoint, if there is one. never: start from scratch. A checkpoint's path or a Hub repository: resume from there. (default: auto) Also: resume_from_checkpoint"]
    resume_with_changes: Annotated[bool | None, "Resume from a checkpoint even if the data, model or hyperparameters have changed. (default: false)"]
    training_time: Annotated[str | float | None, "A time limit for each launch, such as 8h or 90min. The run saves and stops within it. (default: no limit)"]
    max_skipped_updates: Annotated[int | None, "Stop the run after this many consecutive steps with a NaN or infinite loss or gradient. (default: 3)"]
    report_to: Annotated[Text | Sequence[Text] | None, "Where to log metrics: tensorboard, wandb, or all for both. (default: none)"]
    use_wandb: Annotated[bool | None, "true: adds wandb to report_to. false: removes it."]
    logging_dir: Annotated[Text | None, "The folder for TensorBoard's event files. (default: <output_dir>/tensorboard)"]
    wandb_project: Annotated[Text | None, "The Weights & Biases project. (default: WANDB_PROJECT, or weft)"]
    wandb_entity: Annotated[Text | None, "The Weights & Biases team. (default: WANDB_ENTITY, or the API key's default)"]
    push_to_hub: Annotated[bool | None, "Upload the model and its model card to the Hub. (default: false)"]
    hub_strategy: Annotated[Literal["end", "every_save", "checkpoint"] | None, "What to upload. end: the final model. every_save: also each checkpoint's model, in the background. checkpoint: like every_save, plus everything that resume needs. Choices: end, every_save, checkpoint. (default: end)"]


class _train_plan_export(TypedDict, total=False):
    output_dir: Annotated[Text | None, "The folder for the saved model and its metrics. (default: runs/<run_name>) Also: save_dir"]
    overwrite_output_dir: Annotated[bool | None, "Replace an existing model in output_dir. If the run there has finished or has different settings, training starts from scratch. (default: false)"]
    save_dtype: Annotated[Literal["auto", "float32", "bfloat16", "float16"] | None, "The dtype of the final or exported model. auto: the same as the source model. Choices: auto, float32, bfloat16, float16. (default: auto)"]
    max_shard_size: Annotated[str | float | None, "The maximum size of a weights file. A single larger tensor is not split. (default: 5GB)"]


class _train_plan_push(TypedDict, total=False):
    hub_model_id: Annotated[Text | None, "The Hub repository to upload to. It is created if needed. (default: the name of output_dir, under the token's owner)"]
    hub_private_repo: Annotated[bool | None, "true: create the repository as private, and refuse an existing public one. false: create it as public, and accept an existing public one. (default: true)"]
    hub_revision: Annotated[Text | None, "The Hub branch to upload to and resume from. (default: main)"]
    hub_token: Annotated[Text | None, "A Hub token with write access. It is never printed or saved. (default: HF_TOKEN, or the token from hf auth login)"]


class TrainSettings(_train_data_plan, _train_eval_data_plan, _train_eval_data_plan_generate, _train_eval_data_plan_generate_export, _train_eval_data_plan_generate_export_doctor, _train_eval_data_plan_generate_export_push, _train_eval_data_plan_generate_export_push_doctor, _train_eval_plan, _train_eval_plan_generate, _train_eval_plan_generate_doctor, _train_eval_plan_generate_export, _train_plan, _train_plan_export, _train_plan_push):
    pass


class EvalSettings(_train_eval_data_plan, _train_eval_data_plan_generate, _train_eval_data_plan_generate_export, _train_eval_data_plan_generate_export_doctor, _train_eval_data_plan_generate_export_push, _train_eval_data_plan_generate_export_push_doctor, _train_eval_plan, _train_eval_plan_generate, _train_eval_plan_generate_doctor, _train_eval_plan_generate_export):
    pass


class DataSettings(_train_data_plan, _train_eval_data_plan, _train_eval_data_plan_generate, _train_eval_data_plan_generate_export, _train_eval_data_plan_generate_export_doctor, _train_eval_data_plan_generate_export_push, _train_eval_data_plan_generate_export_push_doctor):
    pass


class PlanSettings(_plan, _train_data_plan, _train_eval_data_plan, _train_eval_data_plan_generate, _train_eval_data_plan_generate_export, _train_eval_data_plan_generate_export_doctor, _train_eval_data_plan_generate_export_push, _train_eval_data_plan_generate_export_push_doctor, _train_eval_plan, _train_eval_plan_generate, _train_eval_plan_generate_doctor, _train_eval_plan_generate_export, _train_plan, _train_plan_export, _train_plan_push):
    pass


class GenerateSettings(_generate, _train_eval_data_plan_generate, _train_eval_data_plan_generate_export, _train_eval_data_plan_generate_export_doctor, _train_eval_data_plan_generate_export_push, _train_eval_data_plan_generate_export_push_doctor, _train_eval_plan_generate, _train_eval_plan_generate_doctor, _train_eval_plan_generate_export):
    pass


class ExportSettings(_export, _train_eval_data_plan_generate_export, _train_eval_data_plan_generate_export_doctor, _train_eval_data_plan_generate_export_push, _train_eval_data_plan_generate_export_push_doctor, _train_eval_plan_generate_export, _train_plan_export):
    pass


class PushSettings(_train_eval_data_plan_generate_export_push, _train_eval_data_plan_generate_export_push_doctor, _train_plan_push):
    pass


class DoctorSettings(_doctor, _train_eval_data_plan_generate_export_doctor, _train_eval_data_plan_generate_export_push_doctor, _train_eval_plan_generate_doctor):
    pass
