"""Distillation against the loss of TRL's GKDTrainer, on transformers' models."""

import warnings

import oracle
import pytest
import torch
import transformers
from measures import assert_identical_runs
from pytest import approx
from tiny_models import VOCABULARY, chat, save_letters, save_model, save_tokenizer
from trl_oracle import OPTIMIZER, assert_steps_agree, completions

with warnings.catch_warnings(action="ignore"):  # that it is experimental
    from trl.experimental.gkd import GKDTrainer

CHATS = [{"messages": chat("the cat" + " sat" * n, "it is" + " blue" * n)} for n in range(4)]
PROMPTS = [{"prompt": row["messages"][:1]} for row in CHATS]
STEPS = 3
RECIPE = OPTIMIZER | {"total_batch_size": 4, "max_steps": STEPS}


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    """Of another family and width, with rows that no token has."""
    folder = tmp_path_factory.mktemp("teacher")
    return save_tokenizer(save_model(folder, "gpt2", vocab_size=352, n_positions=256))


def divergence(student, teacher, examples, **fields):
    total, count = 0, sum(map(oracle.targets, examples))
    for example in examples:
        ids, labels = (torch.tensor([example[name]]) for name in ("input_ids", "labels"))
        own, other = (model(ids).logits[:, :-1, :VOCABULARY] for model in (student, teacher))
        total += GKDTrainer.generalized_jsd_loss(
            own, other.detach(), labels[:, 1:], num_items_in_batch=count, **fields
        )
    return total


def train_with_trl(student, teacher, batches, **fields):
    rate, epsilon = OPTIMIZER.values()
    optimizer = torch.optim.AdamW(student.parameters(), rate, eps=epsilon, weight_decay=0)
    scheduler = transformers.get_scheduler("linear", optimizer, 0, STEPS)
    history = []
    for examples in batches:
        loss = divergence(student, teacher, examples, **fields)
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(student.parameters(), 1)
        history.append({"loss": loss.item(), "grad_norm": norm.item()})
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
    return history


def as_example(line):
    prompt, sample = line["prompt_ids"], line["completion_ids"]
    return {"input_ids": prompt + sample, "labels": [-100] * len(prompt) + sample}


@pytest.mark.parametrize(
    ("fields", "layout"),
    [
        ({"beta": 0.3, "temperature": 2.0}, {"micro_batch_size": 3}),
        ({"beta": 0}, {"nproc": 4, "mesh": "1,2,2,1"}),
        ({"beta": 1}, {"nproc": 4, "mesh": "1,1,2,2"}),
    ],
)
@pytest.mark.slow_after(1)
def test_steps_on_the_datas_answers_are_trls(weft, llama, teacher, fields, layout):
    data = {"model": llama, "dataset": weft.rows(CHATS)}
    run = weft.train(**data, **RECIPE, **fields, **layout, teacher_model=teacher, lmbda=0)
    models, examples = [oracle.load(llama), oracle.load(teacher)], weft.examples(**data)
    assert_steps_agree(run, train_with_trl(*models, [examples] * STEPS, **fields))
    scores = weft.eval(**data | {"model": run.folder}, **fields, teacher_model=teacher)
    assert scores["loss"] == approx(divergence(*models, examples, **fields).item(), rel=1e-4)


@pytest.mark.parametrize(("rows", "beta", "nproc"), [(CHATS, 0.5, 1), (PROMPTS, 1, 2)])
@pytest.mark.slow_after(1)
def test_steps_on_the_students_samples_are_trls(weft, llama, teacher, rows, beta, nproc):
    job = {"model": llama, "dataset": weft.rows(rows), "teacher_model": teacher, "nproc": nproc}
    job |= RECIPE | {"max_new_tokens": 6, "log_completions": True, "save_steps": 2}
    run = weft.train(**job)
    lines = completions(run)
    assert len(lines) == 12 if rows is PROMPTS else 0 < len(lines) < 12
    batches = []
    for step in range(1, STEPS + 1):
        own = {tuple(line["prompt_ids"]): line for line in lines if line["step"] == step}
        batches.append([])
        for example in weft.examples(model=llama, dataset=weft.rows(CHATS)):
            start = next(at for at, label in enumerate(example["labels"]) if label >= 0)
            line = own.pop(tuple(example["input_ids"][:start]), None)
            batches[-1].append(as_example(line) if line else example)
        assert not own
    models = oracle.load(llama), oracle.load(teacher)
    assert_steps_agree(run, train_with_trl(*models, batches, beta=beta))
    assert_identical_runs(weft.train(**job, resume=run.folder / "checkpoint-2"), run)


def test_an_adapter_comes_closer_on_held_out_prompts(weft, llama, teacher):
    job = {"model": llama, "teacher_model": teacher, "lora_rank": 8, "load_in_4bit": True}
    job |= {"dataset": weft.rows({"prompt": chat(f"the {n}")} for n in range(40)), "eval_split": 8}
    run = weft.train(**job, max_new_tokens=5, max_steps=20, learning_rate=1e-2, eval_on_start=True)
    before, after = run.series("eval_loss")
    assert after < 0.9 * before


def test_a_resume_refuses_a_teacher_that_has_changed(weft, llama, tmp_path):
    own = save_tokenizer(save_model(tmp_path / "own", "llama_tied"))
    job = {"model": llama, "dataset": weft.rows(CHATS), "teacher_model": own, "output_dir": "out"}
    weft.run("train", **job, max_steps=1)
    save_model(own, "llama_tied", intermediate_size=70)
    assert "has other weights" in weft.run("train", **job, max_steps=2, status=2).stderr


def test_a_teacher_with_other_tokens_is_refused(weft, llama, tmp_path):
    other = save_letters(save_model(tmp_path / "other", "gpt2"))
    message = weft.refusal("train", model=llama, dataset=weft.rows(CHATS), teacher_model=other)
    assert "its tokenizer is not the model's" in message
