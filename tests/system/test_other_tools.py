"""Settings files as the users of TRL and EasyDeL write them."""

import dataclasses
import re
import statistics

import yaml
from program import Trained, checkpoint_steps, write_rows
from pytest import approx
from tiny_models import chat, random_examples
from transformers import TrainingArguments

TRL = """
torch_dtype: bfloat16
attn_implementation: flash_attention_2
trust_remote_code: true
use_peft: true
lora_r: 16
lora_alpha: 32
lora_target_modules: [q_proj, v_proj]

dataset_name: chats
dataset_num_proc: 12
chat_template: "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}<|end|>{% endfor %}"
eos_token: <|end|>
max_length: 64
packing: false
packing_strategy: bfd
completion_only_loss: null

bf16: true
fp16: false
tf32: true
optim: adamw_torch_fused
learning_rate: 4.0e-05
lr_scheduler_type: cosine_with_min_lr
lr_scheduler_kwargs:
  min_lr_rate: 0.1
warmup_ratio: 0.03
max_steps: -1
num_train_epochs: 4
per_device_train_batch_size: 1
per_device_eval_batch_size: 8
gradient_accumulation_steps: 2
gradient_checkpointing: true
gradient_checkpointing_kwargs:
  use_reentrant: false
use_liger_kernel: true
dataloader_num_workers: 4

do_eval: true
eval_strategy: steps
save_strategy: epoch
save_total_limit: null
log_level: info
logging_steps: 5
logging_strategy: steps
report_to:
- wandb
push_to_hub: false
hub_model_id: mine
output_dir: out
overwrite_output_dir: true
"""

EASYDEL = """
memory_limit: 3GB
model_name: mine
optimizer: adamw
scheduler: warm_up_cosine
learning_rate: 5.0e-5
learning_rate_end: 1.0e-6
warmup_steps: 1
max_training_steps: 4
max_sequence_length: 64
total_batch_size: 2
gradient_accumulation_steps: 2
gradient_checkpointing: nothing_saveable
attn_mechanism: sharded_vanilla
use_flash_attention: false
sharding_array: (1, -1, 1)
loss_chunk: 1024
label_smoothing_factor: 0.0
z_loss: 0.0
dtype: jnp.float32
backend: cpu
do_train: true
do_eval: false
do_test: false
use_wandb: false
training_time: 8H
save_optimizer_state: false
"""

NEEDLESS = """
model_class: FlaxLlamaForCausalLM
configs_to_initialize_model_class: {input_shape: [1, 1]}
configs_to_init_model_class: null
input_shape: [1, 64]
init_input_shape: (1, 64)
auto_shard_params: true
do_shard_fns: true
use_pjit_attention_force: false
block_q: 128
block_k: 128
block_b: 1
block_k_major: 128
flash_attn_query_chunk_size: 1024
flash_attn_key_chunk_size: 1024
q_seq_len: 64
trust_remote_code: true
force_batch_and_gradient_accumulation_steps_calculation: false
remove_ckpt_after_load: true
fully_fsdp: true
loss_remat: ""
loss_re_mat: nothing_saveable
track_memory: true
offload_device: cpu
"""


def lines_naming(key, text):
    """The notes that start with a list of keys that has this one."""
    notes = re.findall(r"(?m)^note: (\w+(?:, \w+)*) (.*)", text)
    return [rest for keys, rest in notes if key in keys.split(", ")]


def test_a_trl_file_runs_as_it_is(weft, llama, tmp_path):
    (tmp_path / "chats").mkdir()
    for split in ("train", "test"):
        rows = [{"messages": chat(f"{split} {number}", "it is blue")} for number in range(6)]
        write_rows(tmp_path / f"chats/{split}.jsonl", rows)
    (tmp_path / "sft.yaml").write_text(f"model_name_or_path: {llama}{TRL}")
    log = weft.run("train", "--config", "sft.yaml").stderr
    assert "warning" not in log
    assert re.findall(r"(?m)^step +(\d+)/12", log) == ["1", "5", "10", "12"]
    (line,) = lines_naming("hub_model_id", log)
    assert "push_to_hub is false" in line
    for key in ("dataset_num_proc", "tf32", "use_liger_kernel", "log_level"):
        assert len(lines_naming(key, log)) == 1

    run = Trained(tmp_path / "out", log)
    assert run.series("step") == sorted([*range(1, 13), 5, 10, 12])
    assert {3, 6, 9, 12} <= set(checkpoint_steps(run.folder))
    assert "LoRA of rank 16, alpha 32, dropout 0.05, on q_proj, v_proj" in log
    template = yaml.safe_load(TRL)["chat_template"]
    assert (run.folder / "chat_template.jinja").read_text() == template
    for name in ("loss", "accuracy"):
        means = [statistics.mean(run.series(name)[:count]) for count in range(1, 13)]
        assert run.series(f"mean_{name}") == approx(means)

    again = weft.run("train", run.folder / "run.yaml", output_dir="again").stderr
    assert "note:" not in again
    assert Trained(tmp_path / "again", again).weights == run.weights


def test_easydels_keys_work_or_get_their_one_line(weft, llama, tmp_path):
    (tmp_path / "job.yaml").write_text(EASYDEL + NEEDLESS)
    examples = random_examples(8, longest=20)
    settings = {"dataset": weft.rows(examples), "shuffle": False}
    log = weft.run("train", "job.yaml", **settings, ckpt_path=llama).stderr
    run = Trained(tmp_path / "runs/mine", log)
    assert run.series("learning_rate") == [0, approx(5e-5)]
    assert run.series("tokens")[0] == sum(len(row["input_ids"]) for row in examples[:4])
    assert (llama / "model.safetensors").exists()
    offered = weft.run("train", "--help").stdout + (run.folder / "run.yaml").read_text()
    for key in yaml.safe_load(NEEDLESS):
        assert len(lines_naming(key, log)) == 1, key
        assert not re.search(rf"(?m)(--|^){key}\b", offered), key
    assert not any(lines_naming(key, log) for key in yaml.safe_load(EASYDEL))


def test_all_of_transformers_arguments_pass_at_their_defaults(weft, llama, tmp_path):
    defaults = {
        field.name: [] if field.default is dataclasses.MISSING else field.default
        for field in dataclasses.fields(TrainingArguments)
        if field.init
    }
    (tmp_path / "all.yaml").write_text(yaml.safe_dump(defaults))
    run = weft.train("all.yaml", model=llama, dataset=weft.rows(random_examples(8)))
    assert run.series("learning_rate") == approx([5e-5, 5e-5 * 2 / 3, 5e-5 / 3])


def test_what_only_training_lacks_does_not_stop_other_commands(weft, llama, tmp_path):
    (tmp_path / "lora.yaml").write_text("seq_kd: true\nfp16: true\n")
    settings = {"model": llama, "dataset": weft.rows(random_examples(2))}
    message = weft.refusal("train", "lora.yaml", **settings)
    assert "from the student only" in message
    assert "--fp16 false" in message
    assert "weft data does not use seq_kd" in weft.run("data", "lora.yaml", **settings).stderr
