"""Other tools' files train on the tokens that those tools would, and TRL's give its losses."""

import json
import shutil
import subprocess
import sys

import pytest
import yaml
from adapters import save_adapter
from program import Trained, write_rows
from pytest import approx
from tiny_models import chat
from transformers import AutoTokenizer

NUMBERS = [{"text": f"row {number}"} for number in range(20)]


@pytest.fixture
def shown(weft, llama, tokenizer):
    """Each example of a job as its text and its targets' text."""

    def texts(job, *flags):
        (weft.folder / "job.yaml").write_text(yaml.safe_dump(job))
        lines = weft.run("data", "job.yaml", "--json", *flags).stdout.splitlines()
        return [
            (tokenizer.decode(ids), tokenizer.decode([each for each in labels if each != -100]))
            for ids, labels in (json.loads(line).values() for line in lines)
        ]

    return texts


def numbers_in(examples):
    return [int(text.split()[-1].removesuffix("</s>")) for text, _ in examples]


def test_axolotls_types_make_its_prompts(weft, llama, shown):
    rows = [
        {"instruction": "Add", "input": "1 2", "output": "3"},
        {"instruction": "Hi", "input": "", "output": "Yo"},
        {"instruction": "long " * 200, "input": "", "output": "dropped"},
    ]
    turns = [
        {"who": "rules", "says": "Be"},
        {"who": "me", "says": "a"},
        {"who": "bot", "says": "b"},
    ]
    own = {"field_instruction": "q", "field_output": "a", "format": "{{Q}} {instruction}="}
    chats = {
        "type": "chat_template",
        "field_messages": "talk",
        "message_property_mappings": {"role": "who", "content": "says"},
        "roles": {"user": ["me"], "assistant": ["bot"], "system": ["rules"]},
        "drop_system_message": True,
    }
    datasets = [
        {"path": str(weft.rows(rows)), "type": "alpaca"},
        {"path": str(weft.rows([{"q": "x", "a": "y"}])), "type": own},
        {"path": str(weft.rows([{"talk": turns, "text": "unused"}])), **chats},
    ]
    job = {"base_model": str(llama), "datasets": datasets, "sequence_len": 250}
    task = "<s>Below is an instruction that describes a task"
    request = ". Write a response that appropriately completes the request.\n\n### Instruction:\n"
    context = ", paired with an input that provides further context"
    *prompted, (talk, answer) = shown(job)
    assert prompted == [
        (f"{task}{context}{request}Add\n\n### Input:\n1 2\n\n### Response:\n3</s>", "3</s>"),
        (f"{task}{request}Hi\n\n### Response:\nYo</s>", "Yo</s>"),
        ("<s>{Q} x=y</s>", "y</s>"),
    ]
    assert (talk.count("<|user|>"), "Be" in talk, answer) == (1, False, "b<|end|>")
    assert shown(job, "--dataset", weft.rows(rows[1:2])) == prompted[1:2]


def test_llama_factory_reads_its_dataset_info(weft, llama, tokenizer, shown):
    (weft.folder / "data").mkdir()
    rows = [{"q": "a", "more": "b", "r": "c", "system": "unread"}] * 3
    write_rows(weft.folder / "data/own.jsonl", rows)
    columns = {"prompt": "q", "query": "more", "response": "r"}
    info = {"own": {"file_name": "own.jsonl", "columns": columns}}
    (weft.folder / "data/dataset_info.json").write_text(json.dumps(info, indent="\t"))
    job = {"model_name_or_path": str(llama), "dataset": "own, own", "template": "qwen"}
    expected = tokenizer.apply_chat_template(chat("a\nb", "c"), tokenize=False)
    examples = shown(job | {"max_samples": 2})
    assert [(text.strip(), targets) for text, targets in examples] == [
        (expected.strip(), "c<|end|>")
    ] * 4
    assert 'names "other", which is not in' in weft.refusal("data", "job.yaml", dataset="other")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "llama3",
            "<|start_header_id|>system<|end_header_id|>\n\nS<|eot_id|>"
            "<|start_header_id|>user<|end_header_id|>\n\nU<|eot_id|>"
            "<|start_header_id|>assistant<|end_header_id|>\n\nA<|eot_id|>",
        ),
        ("gemma", "<start_of_turn>user\nS\n\nU<end_of_turn>\n<start_of_turn>model\nA<end_of_turn>"),
        ("phi3", "<|system|>\nS<|end|>\n<|user|>\nU<|end|>\n<|assistant|>\nA<|end|>"),
        ("alpaca", "S\n\n### Instruction:\nU\n\n### Response:\nA</s>"),
    ],
)
@pytest.mark.slow_after(1)
def test_a_built_in_template_writes_its_format(weft, llama, name, text):
    messages = [{"role": "system", "content": "S"}, *chat("U", "A")]
    data = weft.rows([{"messages": messages}])
    run = weft.train(model=llama, dataset=data, chat_template=name)
    saved = AutoTokenizer.from_pretrained(run.folder)
    assert saved.apply_chat_template(messages, tokenize=False).rstrip() == "<s>" + text
    (example,) = weft.examples(model=run.folder, dataset=data)
    assert (
        saved.decode([each for each in example["labels"] if each != -100])
        == text[text.rindex("A") :]
    )


def test_slices_and_samples_count_across_files(weft, llama, shown):
    (weft.folder / "parts").mkdir()
    for part in range(4):
        write_rows(weft.folder / f"parts/{part}.jsonl", NUMBERS[5 * part : 5 * part + 5])

    def selected(**options):
        return numbers_in(
            shown({"model": str(llama), "dataset": "parts", "dataset_options": options})
        )

    assert selected(split="train[3:12]") == list(range(3, 12))
    assert selected(split="train[-35%:]") == list(range(13, 20))
    assert selected(files=["3.jsonl", "0.jsonl"], split="[4:6]") == [19, 0]
    some = selected(split="[4:]", sample=0.5)
    assert len(set(some) & set(range(4, 20))) == len(some) == 8
    repeated = selected(sample=45)
    assert (len(repeated), {repeated.count(number) for number in range(20)}) == (45, {2, 3})
    twice = {"model": str(llama), "dataset": ["parts/0.jsonl", "parts"]}
    assert numbers_in(shown(twice | {"deduplicate": True})) == list(range(20))
    mixed = {"dataset_weights": [1, 2], "dataset_stopping_strategy": "first_exhausted"}
    assert len(shown(twice | mixed)) == 15


def test_a_long_text_is_truncated_as_in_trl(weft, llama, shown):
    data = str(weft.rows([{"text": "the cat " * 40}]))
    job = {"model_name_or_path": str(llama), "dataset_name": data, "max_length": 16}
    assert len(shown(job)) == 1 < len(shown(job, "--dialect=weft"))


def test_a_text_column_wins_and_a_text_file_has_a_row_on_each_line(weft, llama, shown):
    alpaca = {"instruction": "Add", "output": "2"}
    data = str(weft.rows([alpaca | {"text": "my own"}]))
    (weft.folder / "lines.txt").write_text("a\nb\n")
    for job in (
        {"model_name_or_path": str(llama), "dataset_name": data},
        {"model": {"name_or_path": str(llama)}, "trainer": {}, "dataset": data},
    ):
        assert shown(job) == [("<s>my own</s>", "<s>my own</s>")]
        assert "<|user|>" in shown(job, "--dataset", weft.rows([alpaca]))[0][0]
        assert len(shown(job, "--dataset=lines.txt")) == 2


def test_easydel_trains_on_prompts_and_truncates(weft, llama, shown):
    rows = [{"prompt": "Q", "completion": "A"}], [{"text": "the cat " * 40}]
    data = [str(weft.rows(each)) for each in rows]
    job = {"model": {"name_or_path": str(llama)}, "trainer": {"max_length": 16}, "dataset": data}
    (text, targets), _ = shown(job)
    assert text == targets == "<s>QA</s>"
    assert shown(job, "--assistant_only_loss=true")[0][1] == "A</s>"


def test_axolotls_chats_keep_their_system_column_and_refuse_other_roles(weft, llama, shown):
    rows = weft.rows([{"system": "Be brief", "messages": chat("a", "b")}])
    source = {"path": str(rows), "type": "chat_template"}
    job = {"base_model": str(llama), "datasets": [source]}
    assert "<|system|>\nBe brief" in shown(job)[0][0]
    source |= {"roles_to_train": [], "train_on_eos": "none"}
    (weft.folder / "job.yaml").write_text(yaml.safe_dump(job))
    assert "2 problems" in weft.refusal("data", "job.yaml")


EASYDEL = {"model": {"name_or_path": "m"}, "dataset": "d"}
STEPS = EASYDEL | {"trainer": {"max_training_steps": 10, "gradient_accumulation_steps": 2}}
SIZES = {"trainer_type": "grpo", "total_batch_size": 4, "max_prompt_length": 64, "max_length": 96}
GRPO = EASYDEL | {"trainer": SIZES, "reward_funcs": "exact_match"}
AXOLOTL = {"base_model": "m", "datasets": ["d"], "adapter": "lora", "lora_target_linear": True}
FACTORY = {"model_name_or_path": "m", "dataset": "./d", "stage": "dpo"}
SCORES = {"model_name_or_path": "m", "dataset_name": "d", "lora_task_type": "SEQ_CLS"}


@pytest.mark.parametrize(
    ("job", "flag", "meant"),
    [
        (STEPS, "--gradient_accumulation_steps=3", {"max_training_steps": 30}),
        (STEPS, "--max_training_steps=4", {"max_training_steps": 8}),
        (GRPO, "--total_batch_size=8", {"total_batch_size": 32, "max_new_tokens": 32}),
        (GRPO, "--num_return_sequences=8", {"total_batch_size": 32, "num_generations": 8}),
        (AXOLOTL, "--scheduler=constant", {"warmup_steps": None, "warmup_ratio": None}),
        (AXOLOTL, "--lora_target_modules=q_proj,v_proj", {"lora_targets": ["q_proj", "v_proj"]}),
        (AXOLOTL | {"saves_per_epoch": 2}, "--num_train_epochs=2", {"save_steps": 0.25}),
        (FACTORY, "--dpo_label_smoothing=0.1", {"loss_type": "cdpo", "label_smoothing": 0.1}),
        (SCORES, "--use_peft", {"objective": "reward", "learning_rate": 1e-4}),
    ],
)
def test_a_flag_has_the_meaning_that_it_has_in_the_file(weft, job, flag, meant):
    (weft.folder / "job.yaml").write_text(yaml.safe_dump(job))
    found = yaml.safe_load(weft.run("train", "job.yaml", flag, "--print_config").stdout)
    assert {key: found.get(key) for key in meant} == meant


def test_from_scratch_is_the_models_config_alone(weft, llama):
    data = weft.rows(NUMBERS[:4])
    job = {"base_model": str(llama), "datasets": [str(data)], "reinit_weights": True}
    (weft.folder / "job.yaml").write_text(yaml.safe_dump(job))
    run = weft.train("job.yaml", output_dir="model-out")
    bare = weft.train("job.yaml", model=llama / "config.json")
    assert run.weights == bare.weights != weft.train("job.yaml", from_scratch=False).weights
    scored = json.loads(weft.run("eval", "job.yaml", dataset=data, dtype="float32").stdout)
    assert scored["loss"] == weft.eval(model=bare.folder, dataset=data)["loss"]


SFT = {"learning_rate": 1e-3, "lr_scheduler_type": "cosine", "warmup_steps": 1, "max_length": 22}
LORA = {"use_peft": True, "lora_r": 4, "lora_dropout": 0, "learning_rate": 1e-2}
CHATS = [chat("the cat " * (1 + n % 4), "it is blue " * (1 + n % 3)) for n in range(20)]
# Where a row's first token has a label, transformers 5.9 counts it, though it has no loss.
ANSWERS = [{"prompt": turns[:1], "completion": turns[1:]} for turns in CHATS]
PAIRS = [
    {"prompt": each[:1], "chosen": each[1:], "rejected": chat("", "red")[1:]} for each in CHATS
]


def test_smoothed_labels_scale_the_first_gradient(weft, llama):
    """At a margin of 0, both terms are ln 2, and their slopes are opposite."""
    job = {"model": llama, "dataset": weft.rows(PAIRS[:4])}
    (plain,) = weft.train(**job).metrics
    (smooth,) = weft.train(**job, loss_type="cdpo", label_smoothing=0.2).metrics
    assert (smooth["loss"], smooth["grad_norm"]) == approx(
        (plain["loss"], 0.6 * plain["grad_norm"]), rel=1e-4
    )


# TRL's own script, with the file's order, and LoRA starting from a given adapter.
RUN_TRL = """
import importlib, json, sys, transformers, trl, safetensors.torch, peft
script = importlib.import_module(f"trl.scripts.{sys.argv[1]}")
train = transformers.Trainer.train
def train_and_print(self, **options):
    if isinstance(self.model, peft.PeftModel):
        start = safetensors.torch.load_file("adapter/adapter_model.safetensors")
        peft.set_peft_model_state_dict(self.model, start)
    train(self, **options)
    print(json.dumps([line["loss"] for line in self.state.log_history if "loss" in line]))
    sys.exit()
transformers.Trainer.train = train_and_print
flags = ["--config", "job.yaml", "--train_sampling_strategy", "sequential"]
script.main(*script.make_parser().parse_args_and_config(flags)[:4])
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "rows", "keys"),
    [("sft", ANSWERS, SFT), ("sft", ANSWERS, LORA), ("dpo", PAIRS, {"learning_rate": 1e-3})],
)
def test_a_file_of_trls_gives_its_first_five_losses(weft, llama, script, rows, keys):
    # As an instruct model, it stops at the end of a turn. Else LoRA would also train that token.
    llama = shutil.copytree(llama, weft.folder / "instruct")
    (llama / "generation_config.json").write_text(json.dumps({"eos_token_id": [2, 3]}))
    (weft.folder / "rows").mkdir()
    write_rows(weft.folder / "rows/train.jsonl", rows)
    job = keys | {"model_name_or_path": str(llama), "dataset_name": "rows", "output_dir": "out"}
    job |= {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 2, "max_steps": 5}
    job |= {"bf16": False, "use_cpu": True, "logging_steps": 1, "report_to": "none"}
    (weft.folder / "job.yaml").write_text(yaml.safe_dump(job))
    start = []
    if keys is LORA:
        save_adapter(weft.folder / "adapter", llama, target_modules=None, r=4, lora_alpha=32)
        start = ["--model=adapter"]
    environment = weft.environment | {"HF_HOME": str(weft.folder / "home")}
    command = [sys.executable, "-c", RUN_TRL, script]
    printed = subprocess.check_output(command, cwd=weft.folder, env=environment, text=True)
    weft.run("train", "job.yaml", "--shuffle=false", "--output_dir=ours", *start)
    losses = Trained(weft.folder / "ours", "").series("loss")
    assert losses == approx(json.loads(printed.splitlines()[-1]), abs=1e-3)
    assert len(losses) == 5
