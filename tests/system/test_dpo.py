"""Preference pairs against TRL's DPOTrainer."""

import json
import math
import random
import re
import shutil

import datasets
import oracle
import pytest
import torch
import trl
from adapters import load_adapter, save_adapter
from measures import assert_identical_runs
from pytest import approx
from tiny_models import chat, save_letters, save_model, save_tokenizer
from transformers import AutoTokenizer

METRICS = [f"rewards/{name}" for name in ("chosen", "rejected", "accuracies", "margins")]
RECIPE = {"total_batch_size": 3, "max_steps": 5, "learning_rate": 1e-4, "max_length": 40}


def words(draw):
    return " ".join(draw.choices(["the", "cat", "sky", "is", "blue", "réd"], k=draw.randint(1, 7)))


def make_pairs(form, count=6, seed=0):
    draw = random.Random(seed)
    rows = []
    for _ in range(count):
        prompt, *answers = (words(draw) for _ in range(3))
        sides = {
            "text": answers,
            "whole texts": [f"{prompt} {answer}" for answer in answers],
            "turns": [chat(prompt, answer)[1:] for answer in answers],
            "whole chats": [chat("it", "is", prompt, answer) for answer in answers],
        }[form]
        start = {"text": {"prompt": prompt + " "}, "turns": {"prompt": chat(prompt)}}
        rows.append(start.get(form, {}) | dict(zip(["chosen", "rejected"], sides, strict=True)))
    return rows


def train_with_trl(model, folder, rows, scratch, max_length=40, **fields):
    config = trl.DPOConfig(
        output_dir=scratch,
        per_device_train_batch_size=3,
        max_steps=5,
        learning_rate=1e-4,
        max_length=max_length,
        train_sampling_strategy="sequential",
        logging_steps=1,
        save_strategy="no",
        report_to="none",
        gradient_checkpointing=False,
        bf16=False,
        use_cpu=True,
        **fields,
    )
    tokenizer = AutoTokenizer.from_pretrained(folder, pad_token="<unk>")
    data = datasets.Dataset.from_list(rows)
    trainer = trl.DPOTrainer(model, args=config, train_dataset=data, processing_class=tokenizer)
    trainer.train()
    return trainer.state.log_history[:5]


def assert_logs_agree(run, theirs):
    for name in ["loss", "grad_norm", "logps/chosen", "logps/rejected", *METRICS]:
        expected = [line[name] for line in theirs]
        assert run.series(name) == approx(expected, rel=1e-3, abs=1e-5), name
    assert run.series("accuracy") == approx([line["mean_token_accuracy"] for line in theirs])


@pytest.mark.parametrize(
    ("form", "fields", "layout"),
    [
        ("text", {}, {}),
        ("whole texts", {"loss_type": "hinge", "beta": 0.5}, {"nproc": 4, "mesh": "1,1,2,2"}),
        ("turns", {"loss_type": "ipo"}, {"nproc": 4}),
        ("whole chats", {"beta": 0.3}, {"micro_batch_size": 2, "gradient_checkpointing": True}),
    ],
)
@pytest.mark.slow_after(1)
def test_five_updates_are_trls(weft, llama, tmp_path, form, fields, layout):
    rows = make_pairs(form)
    run = weft.train(model=llama, dataset=weft.rows(rows), **RECIPE, **fields, **layout)
    assert_logs_agree(run, train_with_trl(oracle.load(llama), llama, rows, tmp_path, **fields))


def test_the_reference_of_an_adapter_has_that_adapter(weft, llama, tmp_path):
    rows, adapter = make_pairs("text"), save_adapter(tmp_path / "adapter", llama, lora_dropout=0.5)
    run = weft.train(model=adapter, dataset=weft.rows(rows), **RECIPE)
    assert run.series("loss")[0] == approx(math.log(2), rel=1e-12)
    assert_logs_agree(run, train_with_trl(load_adapter(adapter, llama), llama, rows, tmp_path))


def test_a_mixture_adds_the_mean_of_its_examples_balance_losses(weft, tmp_path):
    folder = save_tokenizer(save_model(tmp_path / "mixtral", "mixtral"))
    settings = {"model": folder, "dataset": weft.rows(make_pairs("text", 2))}
    model, total = oracle.load(folder), 0
    sides = weft.examples(**settings)
    for side, sign in zip(sides, [1, -1, 1, -1], strict=True):
        ids, labels = (torch.tensor([side[name]]) for name in ("input_ids", "labels"))
        output = model(ids, labels=labels)
        negative_log_prob = (output.loss - 0.5 * output.aux_loss) * oracle.targets(side)
        # At a margin of 0, the loss has the slope beta / 2.
        (sign * 0.05 * negative_log_prob / 2 + 0.5 * output.aux_loss / 4).backward()
        total += 0.5 * output.aux_loss.item() / 4
    norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1).item()
    run = weft.train(**settings)
    assert run.series("loss") == approx([math.log(2) + total], rel=1e-5)
    assert run.series("grad_norm") == approx([norm], rel=1e-4)


def test_a_pair_that_is_cut_starts_at_ln_2_in_bfloat16_too(weft, llama):
    rows = [
        {"prompt": "the", "chosen": " cat", "rejected": " sky is" * 15},
        {"prompt": "the cat sat " * 4, "chosen": "a", "rejected": "b"},
        *make_pairs("text", 3),
    ]
    settings = {"max_length": 8, "dtype": "bfloat16", "shuffle": True, "micro_batch_size": 1}
    run = weft.train(model=llama, dataset=weft.rows(rows), **settings)
    assert run.series("loss") == approx([math.log(2)], rel=1e-12)
    assert run.series("learning_rate") == [1e-6]
    assert re.search(r"dropped \d rows? with no target", run.stderr)


@pytest.mark.parametrize("lora", [{}, {"lora_rank": 2, "load_in_4bit": True}])
@pytest.mark.slow_after(1)
def test_a_resume_takes_the_reference_from_its_checkpoint(weft, three_epochs, lora):
    settings = three_epochs | lora | {"save_steps": 5, "eval_steps": 4}
    settings |= {"dataset": weft.rows(make_pairs("turns", 10)), "eval_split": 2}
    unbroken = weft.train(**settings)
    assert unbroken.series("rewards/margins")[-1] > 0.01
    resumed = weft.train(**settings, resume=unbroken.folder / "checkpoint-5")
    assert_identical_runs(resumed, unbroken)
    assert "Scored" not in resumed.stderr
    moved = weft.train(**settings, resume=unbroken.folder / "checkpoint-5", nproc=2)
    assert moved.series("loss") == approx(unbroken.series("loss"), rel=1e-3)

    result = weft.run("eval", unbroken.folder / "run.yaml", model=unbroken.folder).stdout
    for name, value in json.loads(result).items():
        if name.startswith("rewards/"):
            assert unbroken.series(f"eval_{name}")[-1] == approx(value, abs=1e-5)


def test_a_longer_run_scores_its_further_pairs_with_the_starting_model(weft, llama, tmp_path):
    settings = RECIPE | {"model": llama, "dataset": weft.rows(make_pairs("text", 15))}
    settings |= {"scheduler": "constant"}
    assert "Scored 6 pairs" in weft.train(**settings | {"max_steps": 2}, output_dir="out").stderr
    longer = weft.train(**settings, output_dir="out")
    assert "Scored 9 pairs" in longer.stderr
    assert_identical_runs(longer, weft.train(**settings))

    own = shutil.copytree(llama, tmp_path / "own")
    in_place = settings | {"model": own, "output_dir": own, "dtype": "float32", "shuffle": False}
    weft.train("--overwrite_output_dir", **in_place | {"max_steps": 2})
    assert "--ref_model" in weft.refusal("train", **in_place)
    repaired = weft.train("--resume_with_changes", **in_place, ref_model=llama)
    assert repaired.series("loss") == approx(longer.series("loss"), rel=1e-5)


def test_another_model_can_be_the_reference(weft, llama, tmp_path):
    other = save_tokenizer(save_model(tmp_path / "other", "gpt2"))
    settings = {"dataset": weft.rows(make_pairs("text")), "max_length": 40}
    run = weft.train(model=llama, ref_model=other, **settings, nproc=2)
    theirs = weft.eval(model=other, **settings)["logps/chosen"]
    reward = 0.1 * (run.series("logps/chosen")[0] - theirs)
    assert run.series("rewards/chosen") == approx([reward], rel=1e-4)

    save_model(other, "gpt2_untied")
    longer = weft.train(
        model=llama, ref_model=other, **settings, max_steps=2, output_dir=run.folder
    )
    assert "Scored 6 pairs" in longer.stderr
    save_letters(other)
    assert "its tokenizer" in weft.refusal("train", model=llama, ref_model=other, **settings)
    (other / "model.safetensors").unlink()
    assert "no weights" in weft.refusal("train", model=llama, ref_model=other, **settings)


@pytest.mark.parametrize(
    "row",
    [
        {"system": "the", "question": "it", "chosen": "2", "rejected": "3"},
        {"system": "the", "instruction": "it", "input": "", "chosen": "2", "rejected": "3"},
        {
            "system": "the",
            "conversations": [{"from": "human", "value": "it"}],
            "chosen": {"from": "gpt", "value": "2"},
            "rejected": {"from": "gpt", "value": "3"},
        },
        {
            "prompt": [{"role": "system", "content": "the"}],
            "chosen": chat("it", "2"),
            "rejected": chat("it", "3"),
        },
    ],
)
def test_other_tools_prompts_are_not_lost(weft, llama, tokenizer, row):
    system = [{"role": "system", "content": "the"}]
    expected = [
        tokenizer.apply_chat_template(system + chat("it", answer))["input_ids"] for answer in "23"
    ]
    for objective, count in (("auto", 2), ("sft", 1)):
        sides = weft.examples(model=llama, dataset=weft.rows([row]), objective=objective)
        assert [side["input_ids"] for side in sides] == expected[:count]
        assert tokenizer.decode([label for label in sides[0]["labels"] if label != -100])[0] == "2"


def test_each_answer_has_one_end_marker_and_no_start(weft, llama, tokenizer):
    whole = {"prompt": "it", "chosen": chat("it", "2"), "rejected": chat("it", "3")}
    mixed = {"prompt": chat("it"), "chosen": "2", "rejected": "3"}
    for row in (whole, mixed):
        sides = weft.examples(model=llama, dataset=weft.rows([row]))
        learnt = [[label for label in side["labels"] if label != -100] for side in sides]
        assert tokenizer.batch_decode(learnt) == ["2<|end|>\n", "3<|end|>\n"]
        assert [side["input_ids"].count(tokenizer.bos_token_id) for side in sides] == [1, 1]
    (chosen,) = weft.examples(model=llama, dataset=weft.rows([whole]), objective="sft")
    assert tokenizer.decode([label for label in chosen["labels"] if label != -100]) == "2<|end|>"


@pytest.mark.parametrize(
    ("row", "settings", "cause"),
    [
        ({"chosen": chat("a", "b"), "rejected": chat("c", "d")}, {}, "line 1.*same turn"),
        ({"chosen": chat("a", "b"), "rejected": chat("a")}, {}, '"rejected" ends with'),
        ({"chosen": "a b", "rejected": None}, {}, '"rejected" is null'),
        ({"text": "a b"}, {"objective": "dpo"}, "expected chosen and rejected"),
        ({"text": "a b"}, {"loss_type": "ipo"}, "no pairs"),
        ({"chosen": "a b", "rejected": "a c"}, {"packing": True}, "packing"),
        ({"chosen": "a b", "rejected": "a c"}, {"z_loss": 0.1}, "z_loss"),
    ],
)
def test_what_dpo_cannot_use_is_refused(weft, llama, row, settings, cause):
    assert re.search(
        cause, weft.refusal("train", model=llama, dataset=weft.rows([row]), **settings)
    )
