"""The settings' types and help. `weft --help-python` writes this from their declaration."""

# fmt: off
# ruff: noqa: E501
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, TypedDict

from weft._types import Data, Text


class _doctor(TypedDict, total=False):
    clear_cache: Annotated[bool | None, "remove the tokenized data and rows from Python that no run is using (default: false)"]


class _export(TypedDict, total=False):
    merge: Annotated[bool | None, "add an adapter to its base, which gives a plain model (default: false)"]


class _generate(TypedDict, total=False):
    prompt: Annotated[Text | None, "the user's turn, or the text to continue"]
    system_prompt: Annotated[Text | None, "a system turn to put before the prompt"]
    apply_chat_template: Annotated[bool | None, "false continues the prompt as plain text (default: auto)"]
    max_new_tokens: Annotated[int | None, "stop after so many tokens (default: 256)"]
    temperature: Annotated[float | None, "0 takes the likeliest token (default: 0; with top_p 1)"]
    top_p: Annotated[float | None, "sample among the fewest likeliest tokens that have this much probability (default: 1)"]


class _plan(TypedDict, total=False):
    devices: Annotated[int | None, "plan for so many accelerators, and rank their meshes (default: the processes of nproc or mesh, on this machine)"]
    gpu: Annotated[Literal["t4", "a10", "a10g", "a30", "a40", "a100", "a100-40gb", "l4", "l40", "l40s", "rtx-a6000", "rtx-6000-ada", "rtx-3090", "rtx-4090", "rtx-5090", "h100-pcie", "h100-nvl", "h100", "h200-nvl", "h200", "b200"] | None, "t4, a10, a10g, a30, a40, a100, a100-40gb, l4, l40, l40s, rtx-a6000, rtx-6000-ada, rtx-3090, rtx-4090, rtx-5090, h100-pcie, h100-nvl, h100, h200-nvl, h200, b200: plan for GPUs of this kind, with their memory and speed"]
    tpu: Annotated[Text | None, "plan for this TPU slice, such as v3-8 or v5e-16, with its devices, memory and speed"]


class _train_data_plan(TypedDict, total=False):
    dataset_streaming: Annotated[bool | None, "with max_steps, download and read only the first rows, as many as the run trains on; shuffle is then false unless given (default: false); also streaming"]


class _train_eval_data_plan(TypedDict, total=False):
    add_tokens: Annotated[Text | Sequence[Text] | None, "new tokens; the embedding grows for them, and the output carries the new tokenizer"]
    add_special_tokens: Annotated[Text | Sequence[Text] | None, "the same for markers, such as one that ends a turn"]
    cache_limit: Annotated[str | float | None, "past this size, the tokenized data and rows from Python that were used longest ago are removed (default: 20GB)"]
    dataset: Annotated[Data | None, "files, globs, folders, save_to_disk folders or Hub ids, one after the other; also dataset_name"]
    dataset_weights: Annotated[str | Sequence[float] | None, "each source's share of the examples, such as 3,1; smaller sources repeat (default: their sizes)"]
    dataset_config: Annotated[Text | None, "the config of a Hub data set; ID:CONFIG@REVISION gives one source its own (default: the data set's default); also dataset_config_name"]
    dataset_train_split: Annotated[Text | None, "the split of dataset, where it has splits (default: train)"]
    eval_dataset: Annotated[Data | None, "sources that eval reads in place of dataset, and train evaluates on; their files are not trained on"]
    eval_split: Annotated[float | None, "examples of dataset to hold out for evaluation; below 1, a fraction (default: 0); also test_split_size"]
    columns: Annotated[str | Mapping[str, str] | None, "the file's names for weft's columns, such as prompt=question,completion=answer (default: detected)"]
    dataset_text_field: Annotated[Text | None, "sets columns to text=this, but for files of chats, as in TRL"]
    sample_by: Annotated[Literal["document", "paragraph", "line"] | None, "document, paragraph, line: what a row is in a text file (default: document)"]
    on_bad_row: Annotated[Literal["error", "skip"] | None, "error, skip: skipped rows are counted (default: error)"]
    max_train_samples: Annotated[int | None, "read only so many rows of dataset (default: all)"]
    overwrite_cache: Annotated[bool | None, "tokenize again, though the cache has the tokens (default: false)"]
    max_length: Annotated[int | None, "text and unlabelled token rows are split here, and with truncation other rows are cut; 0 or null is the model's context length (default: the model's context length, at most 2048); also max_sequence_length, max_seq_length"]
    truncation: Annotated[bool | None, "cut chats, completions and pairs at max_length; false keeps them whole, up to the model's context length (default: true if max_length is given)"]
    packing: Annotated[bool | None, "a row is a max_length bin of whole examples, which do not see each other (default: false)"]
    assistant_only_loss: Annotated[bool | None, "false also trains on the other turns of a chat (default: true)"]
    completion_only_loss: Annotated[bool | None, "false also trains on a completion's prompt. It sets assistant_only_loss too; of the two, true wins (default: true)"]
    objective: Annotated[Literal["auto", "sft", "dpo"] | None, "auto, sft, dpo: auto is dpo for rows with chosen and rejected; sft learns their chosen answers (default: auto)"]


class _train_eval_data_plan_generate(TypedDict, total=False):
    chat_template_kwargs: Annotated[str | Mapping[str, Any] | None, "variables for the chat template, such as enable_thinking=false; a row's column of this name wins"]
    chat_template_time: Annotated[Text | None, "what a template's strftime_now gives, such as 2025-07-26 or 2025-07-26T09:30:00 (default: the run's first day)"]
    eos_token: Annotated[Text | None, "the token that ends a text, and at which the trained model stops; the output's tokenizer names it (default: the tokenizer's)"]


class _train_eval_data_plan_generate_export(TypedDict, total=False):
    model_revision: Annotated[Text | None, "the Hub branch, tag or commit; for a .easy file, of base_model (default: main)"]
    checkpoint_path: Annotated[Text | None, "the weights to start from; sets model, which for a .easy file becomes base_model; also ckpt_path"]
    interleaved_rotary: Annotated[bool | None, "true for a .easy file from before 2023-10-30, whose q and k are interleaved (default: auto)"]
    model_config: Annotated[str | Mapping[str, Any] | None, "overrides of config.json, such as rope_theta=1e6; the output carries them"]
    tokenizer: Annotated[Text | None, "Hub id or folder; rows of input_ids need none (default: the model's); also tokenizer_name"]
    tokenizer_revision: Annotated[Text | None, "the Hub branch, tag or commit of tokenizer (default: main)"]
    chat_template: Annotated[Text | None, "a Jinja file, Jinja text, or chatml; the output carries it (default: the tokenizer's); also chat_template_path"]


class _train_eval_data_plan_generate_export_doctor(TypedDict, total=False):
    cache_dir: Annotated[Text | None, "where downloads and tokenized data are kept (default: huggingface_hub's, and ~/.cache/weft)"]


class _train_eval_data_plan_generate_export_push(TypedDict, total=False):
    model: Annotated[Text | None, "Hub id, folder, checkpoint, adapter or .easy file; a bare config.json trains from scratch; also model_name_or_path, model_huggingface_repo_id"]
    base_model: Annotated[Text | None, "Hub id, folder or config.json that gives a .easy file its config and tokenizer; or an adapter's base, in place of the one that it names"]


class _train_eval_data_plan_generate_export_push_doctor(TypedDict, total=False):
    env: Annotated[str | Mapping[str, str] | None, "environment variables for weft and the processes that it starts, such as WANDB_MODE=offline"]


class _train_eval_plan(TypedDict, total=False):
    dataset_test_split: Annotated[Text | None, "the split to evaluate on, of eval_dataset or else of dataset (default: for eval_dataset test, else validation)"]
    max_eval_samples: Annotated[int | None, "evaluate on only so many rows (default: all)"]
    beta: Annotated[float | None, "DPO's rewards are this × the log-ratios; a higher one stays nearer to the reference (default: 0.1); also dpo_beta"]
    loss_type: Annotated[Literal["auto", "sigmoid", "hinge", "ipo", "nll"] | None, "auto, sigmoid, hinge, ipo, nll: auto is sigmoid for pairs, and the next-token loss, nll, for other rows (default: auto)"]
    ref_model: Annotated[Text | None, "DPO's reference; it needs the model's tokenizer (default: the model that the run starts from); also ref_model_name_or_path"]
    label_smoothing_factor: Annotated[float | None, "the share of each target that is spread over the vocabulary (default: 0)"]
    z_loss: Annotated[float | None, "adds this × logsumexp² to each target's loss, which keeps the logits small (default: 0)"]
    output_router_logits: Annotated[bool | None, "add the balance loss of a mixture of experts (default: the model's)"]
    router_aux_loss_coef: Annotated[float | None, "the weight of the balance loss; giving it turns that loss on (default: the model's)"]
    micro_batch_size: Annotated[int | None, "most rows that a process holds at once; auto is up to 2048 tokens, on a GPU 16384, or fewer to fit memory_limit (default: auto)"]
    loss_chunk: Annotated[int | None, "most tokens whose logits are held at once; auto is 512, on a GPU 4096, or fewer to fit memory_limit (default: auto)"]
    memory_limit: Annotated[str | float | None, "what each process must fit in, such as 3GB, on its GPU if it has one; auto settings follow it (default: a process's share of what is free)"]
    offload: Annotated[Literal["auto", "none", "optimizer", "all"] | None, "auto, none, optimizer, all: keep the optimizer's state, or the weights too, in the host's memory and not the GPU's; auto does if nothing else fits (default: auto)"]
    mesh: Annotated[str | Sequence[int] | None, "the ranks along dp, fsdp, tp and sp; one may be -1 for the rest, and sp may be left out (default: 1,-1,1,1); also sharding_array, sharding_axis_dims"]
    partition_rules: Annotated[str | Sequence[Sequence[Any]] | None, "how weights are stored: a list of [regex, [axes or null for each dimension]] (default: built in)"]
    custom_rule: Annotated[str | Sequence[Sequence[Any]] | None, "partition_rules for which EasyDeL's names, and so its order of dimensions, come first"]
    print_sharding: Annotated[bool | None, "list each weight with its rule and its piece (default: false)"]
    prepare_only: Annotated[bool | None, "download and tokenize into the caches, for hosts that are offline, and stop (default: false)"]


class _train_eval_plan_doctor(TypedDict, total=False):
    nproc: Annotated[int | None, "processes to start on this host (default: one for each GPU, unless a launcher does that; else 1)"]
    coordinator_address: Annotated[Text | None, "process 0's host and a free port on it (default: from srun or torchrun)"]
    num_processes: Annotated[int | None, "how often the command is started; with nproc, once a host (default: from srun or torchrun)"]
    process_id: Annotated[int | None, "which of those this is, from 0 (default: from srun or torchrun)"]
    timeout: Annotated[str | float | None, "the longest wait for a rank that shows no progress; a bare number is seconds (default: 10min); also ddp_timeout"]


class _train_eval_plan_generate(TypedDict, total=False):
    seed: Annotated[int | None, "for the order of rows, initial weights and sampling (default: 42)"]
    torch_dtype: Annotated[Literal["auto", "float32", "bfloat16", "float16"] | None, "auto, float32, bfloat16, float16: sets dtype, unless that or bf16 is given"]
    attn_mechanism: Annotated[Literal["auto", "flash", "ring", "vanilla"] | None, "auto, flash, ring, vanilla: flash works block by block, ring also passes keys along sp, vanilla holds all scores (default: auto); also attn_implementation"]
    use_flash_attention: Annotated[bool | None, "sets attn_mechanism to flash; false leaves it as it is; also use_flash_attention_2"]


class _train_eval_plan_generate_doctor(TypedDict, total=False):
    device: Annotated[Literal["auto", "cpu", "cuda", "tpu"] | None, "auto, cpu, cuda, tpu: where to compute; auto takes a GPU or a TPU where there is one (default: auto); also backend"]
    use_cpu: Annotated[bool | None, "sets device to cpu; false leaves it as it is; also no_cuda"]


class _train_eval_plan_generate_export(TypedDict, total=False):
    load_in_4bit: Annotated[bool | None, "hold the blocks' frozen matrices as NF4; export writes the values that they then have (default: false; true for an adapter that was trained so)"]
    dtype: Annotated[Literal["auto", "float32", "bfloat16"] | None, "auto, float32, bfloat16: the type of the products; auto is bfloat16 where the device multiplies it natively. For export, the same as save_dtype (default: auto)"]
    bf16: Annotated[bool | None, "sets dtype to bfloat16, or if false to float32"]


class _train_plan(TypedDict, total=False):
    shuffle: Annotated[bool | None, "take the rows in a new order each epoch (default: true)"]
    total_batch_size: Annotated[int | None, "rows over all processes (default: 8)"]
    per_device_train_batch_size: Annotated[int | None, "sets total_batch_size to this × dp × fsdp"]
    gradient_accumulation_steps: Annotated[int | None, "rows per update = this × total_batch_size; only that product matters (default: 1)"]
    num_train_epochs: Annotated[float | None, "passes over the data; may be a fraction (default: 1)"]
    max_steps: Annotated[int | None, "updates; wins over num_train_epochs unless it is -1, and repeats the data if it must"]
    max_training_steps: Annotated[int | None, "as in EasyDeL, the most batches: sets max_steps to this ÷ gradient_accumulation_steps, and the run ends sooner if num_train_epochs does"]
    optimizer: Annotated[Literal["adamw", "lion", "adafactor"] | None, "adamw, lion, adafactor: transformers' names, such as adamw_torch_fused, work too (default: adamw); also optim"]
    learning_rate: Annotated[float | None, "the highest rate (default: 2e-5; LoRA 2e-4, DPO 1e-6, both 1e-5, from scratch 6e-4)"]
    learning_rate_end: Annotated[float | None, "the rate that the schedule decays to (default: 0)"]
    scheduler: Annotated[Literal["linear", "cosine", "constant", "wsd"] | None, "linear, cosine, constant, wsd: what follows the warm-up; transformers' and EasyDeL's names work too (default: linear); also lr_scheduler_type"]
    warmup_steps: Annotated[float | None, "updates of warm-up; below 1, a fraction of all updates (default: 0)"]
    warmup_ratio: Annotated[float | None, "sets warmup_steps to a fraction"]
    decay_steps: Annotated[float | None, "the last updates of wsd, in which the rate decays; below 1, a fraction of all updates (default: 0.1)"]
    lr_scheduler_kwargs: Annotated[str | Mapping[str, Any] | None, "transformers' options of the schedule, such as min_lr_rate=0.1 or decay_type=linear"]
    weight_decay: Annotated[float | None, "none on norms and biases (default: 0)"]
    max_grad_norm: Annotated[float | None, "0 or null turns clipping off (default: 1)"]
    adam_beta1: Annotated[float | None, "decay of the gradient's mean (default: 0.9)"]
    adam_beta2: Annotated[float | None, "decay of the gradient's mean square (default: 0.999)"]
    adam_epsilon: Annotated[float | None, "added to the denominator (default: 1e-08)"]
    frozen_weights: Annotated[Text | Sequence[Text] | None, "regexes; weights whose names they match are not trained"]
    lora_rank: Annotated[int | None, "above 0, trains a LoRA adapter of this rank, and leaves the model's weights as they are (default: 0, or the adapter's); also lora_r"]
    use_peft: Annotated[bool | None, "true turns LoRA on, at rank 16 unless lora_rank is given; false turns it off"]
    lora_alpha: Annotated[float | None, "the adapter's term is scaled by this ÷ rank (default: 2 × rank)"]
    use_rslora: Annotated[bool | None, "divide by the rank's square root instead (default: false)"]
    lora_dropout: Annotated[float | None, "the share of the adapter's inputs that training drops (default: 0, or the adapter's)"]
    lora_targets: Annotated[Text | Sequence[Text] | None, "the modules to adapt: ends of their names, such as q_proj,v_proj, or regexes for whole names (default: all-linear); also lora_target_modules"]
    lora_modules_to_save: Annotated[Text | Sequence[Text] | None, "modules to train whole beside the adapter, such as embed_tokens,lm_head; also modules_to_save"]
    param_dtype: Annotated[Literal["float32", "bfloat16"] | None, "float32, bfloat16: the type that weights are kept in; bfloat16 rounds each update stochastically (default: float32)"]
    gradient_checkpointing: Annotated[bool | str | None, "true or nothing_saveable runs each block again going backward, to save memory; false and checkpoint_dots recompute only norms and activations, which a GPU keeps if they fit; everything_saveable recomputes nothing; auto recomputes as few blocks as memory allows, or on a CPU all of them with load_in_4bit and no memory_limit (default: auto)"]
    profile: Annotated[bool | None, "at the end, print where an update's time goes, by kernel and by collective (default: false)"]
    run_name: Annotated[Text | None, "names the run (default: the model's name and a hash of the settings); also model_name"]
    logging_steps: Annotated[float | None, "updates between lines of progress, or a fraction of all; metrics.jsonl has every update (default: auto)"]
    do_eval: Annotated[bool | None, "evaluate at the end; with no other data for it, on the test split of dataset (default: if there is data for it)"]
    eval_strategy: Annotated[Literal["auto", "steps", "epoch", "no"] | None, "auto, steps, epoch, no: when else to evaluate; auto is steps if eval_steps is given; no is never, unless do_eval (default: auto); also evaluation_strategy"]
    eval_steps: Annotated[float | None, "updates between evaluations; below 1, a fraction of all updates (default: for steps logging_steps, else 500)"]
    eval_on_start: Annotated[bool | None, "also evaluate before the first update, as step 0 (default: false)"]
    metric_for_best_model: Annotated[Literal["loss", "perplexity", "accuracy", "rewards/accuracies", "rewards/margins"] | None, "loss, perplexity, accuracy, rewards/accuracies, rewards/margins: what makes an evaluation the best, whose checkpoint is kept (default: loss)"]
    greater_is_better: Annotated[bool | None, "whether the best has the most of that (default: but for loss and perplexity)"]
    load_best_model_at_end: Annotated[bool | None, "the final model has the weights of the best evaluation, and not the last ones (default: false)"]
    save_strategy: Annotated[Literal["steps", "epoch", "best", "no"] | None, "steps, epoch, best, no: epoch also saves after each, best only at the best evaluation and the end; no saves a checkpoint only when the run is stopped (default: steps)"]
    save_steps: Annotated[float | None, "updates between checkpoints; below 1, a fraction of all updates (default: by time)"]
    save_interval: Annotated[str | float | None, "time between checkpoints (default: 30min, unless saving by steps or epochs)"]
    save_total_limit: Annotated[int | None, "the newest checkpoints to keep, beside the best one; 0 or null keeps all (default: 2, or what the run had before)"]
    save_optimizer_state: Annotated[bool | None, "false makes a checkpoint a third of the size, and a resume start the optimizer afresh (default: true)"]
    save_only_model: Annotated[bool | None, "the opposite of save_optimizer_state"]
    save_in_background: Annotated[bool | None, "false holds training up for each checkpoint, and never needs memory for a copy (default: true)"]
    resume: Annotated[Text | None, "auto goes on from the newest checkpoint, never starts afresh; or a checkpoint's path, or a repository on the Hub (default: auto); also resume_from_checkpoint"]
    resume_with_changes: Annotated[bool | None, "go on from a checkpoint although the data, the model or the maths have changed (default: false)"]
    training_time: Annotated[str | float | None, "save and stop within so long of each launch, such as 8h or 90min (default: no limit)"]
    max_skipped_updates: Annotated[int | None, "so many updates in a row with a loss or gradient that is not finite stop the run (default: 3)"]
    report_to: Annotated[Text | Sequence[Text] | None, "tensorboard, wandb, or all for both (default: none)"]
    use_wandb: Annotated[bool | None, "adds wandb to report_to, or if false takes it out"]
    logging_dir: Annotated[Text | None, "where TensorBoard's events go (default: <output_dir>/tensorboard)"]
    wandb_project: Annotated[Text | None, "the project on Weights & Biases (default: WANDB_PROJECT, or weft)"]
    wandb_entity: Annotated[Text | None, "the team on Weights & Biases (default: WANDB_ENTITY, or the key's own)"]
    push_to_hub: Annotated[bool | None, "upload the model and its card (default: false)"]
    hub_strategy: Annotated[Literal["end", "every_save", "checkpoint"] | None, "end, every_save, checkpoint: every_save also uploads each checkpoint's model, in the background; checkpoint adds all that resume needs (default: end)"]


class _train_plan_export(TypedDict, total=False):
    output_dir: Annotated[Text | None, "where the model and its metrics go (default: runs/<run_name>); also save_dir"]
    overwrite_output_dir: Annotated[bool | None, "replace a model in output_dir; a run there that has finished or differs starts afresh (default: false)"]
    save_dtype: Annotated[Literal["auto", "float32", "bfloat16", "float16"] | None, "auto, float32, bfloat16, float16: the type of the final model or the export; auto is the source's (default: auto)"]
    max_shard_size: Annotated[str | float | None, "the most that a file of weights holds, unless it is one tensor (default: 5GB)"]


class _train_plan_push(TypedDict, total=False):
    hub_model_id: Annotated[Text | None, "the repository to upload to, which is made if need be (default: the name of output_dir, under the token's owner)"]
    hub_private_repo: Annotated[bool | None, "false makes a new repository public, and allows one that is public already (default: true)"]
    hub_revision: Annotated[Text | None, "the branch to upload to, and to resume from (default: main)"]
    hub_token: Annotated[Text | None, "a token that may write; it is never shown or stored (default: HF_TOKEN, or that of hf auth login)"]


class TrainSettings(_train_data_plan, _train_eval_data_plan, _train_eval_data_plan_generate, _train_eval_data_plan_generate_export, _train_eval_data_plan_generate_export_doctor, _train_eval_data_plan_generate_export_push, _train_eval_data_plan_generate_export_push_doctor, _train_eval_plan, _train_eval_plan_doctor, _train_eval_plan_generate, _train_eval_plan_generate_doctor, _train_eval_plan_generate_export, _train_plan, _train_plan_export, _train_plan_push):
    pass


class EvalSettings(_train_eval_data_plan, _train_eval_data_plan_generate, _train_eval_data_plan_generate_export, _train_eval_data_plan_generate_export_doctor, _train_eval_data_plan_generate_export_push, _train_eval_data_plan_generate_export_push_doctor, _train_eval_plan, _train_eval_plan_doctor, _train_eval_plan_generate, _train_eval_plan_generate_doctor, _train_eval_plan_generate_export):
    pass


class DataSettings(_train_data_plan, _train_eval_data_plan, _train_eval_data_plan_generate, _train_eval_data_plan_generate_export, _train_eval_data_plan_generate_export_doctor, _train_eval_data_plan_generate_export_push, _train_eval_data_plan_generate_export_push_doctor):
    pass


class PlanSettings(_plan, _train_data_plan, _train_eval_data_plan, _train_eval_data_plan_generate, _train_eval_data_plan_generate_export, _train_eval_data_plan_generate_export_doctor, _train_eval_data_plan_generate_export_push, _train_eval_data_plan_generate_export_push_doctor, _train_eval_plan, _train_eval_plan_doctor, _train_eval_plan_generate, _train_eval_plan_generate_doctor, _train_eval_plan_generate_export, _train_plan, _train_plan_export, _train_plan_push):
    pass


class GenerateSettings(_generate, _train_eval_data_plan_generate, _train_eval_data_plan_generate_export, _train_eval_data_plan_generate_export_doctor, _train_eval_data_plan_generate_export_push, _train_eval_data_plan_generate_export_push_doctor, _train_eval_plan_generate, _train_eval_plan_generate_doctor, _train_eval_plan_generate_export):
    pass


class ExportSettings(_export, _train_eval_data_plan_generate_export, _train_eval_data_plan_generate_export_doctor, _train_eval_data_plan_generate_export_push, _train_eval_data_plan_generate_export_push_doctor, _train_eval_plan_generate_export, _train_plan_export):
    pass


class PushSettings(_train_eval_data_plan_generate_export_push, _train_eval_data_plan_generate_export_push_doctor, _train_plan_push):
    pass


class DoctorSettings(_doctor, _train_eval_data_plan_generate_export_doctor, _train_eval_data_plan_generate_export_push_doctor, _train_eval_plan_doctor, _train_eval_plan_generate_doctor):
    pass
