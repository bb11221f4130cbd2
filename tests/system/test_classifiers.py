"""Reward models against TRL's RewardTrainer, and classifiers against transformers."""

import peft
import pytest
import torch
import trl
import trl_oracle
from measures import assert_identical_runs
from pytest import approx
from tiny_models import chat, save_tokenizer
from transformers import AutoModelForSequenceClassification, AutoTokenizer, pipeline
from trl_oracle import OPTIMIZER, assert_steps_agree, completions

PAIRS = [
    {"chosen": chat(prompt, "it is blue"), "rejected": chat(prompt, "red " * count), "margin": 0.5}
    for count, prompt in enumerate(["the sky", "the cat sat", "what is it", "the mat"], 1)
]
TEXTS = [
    {"text": f"{thing} is {colour}", "label": colour}
    for thing in ("the sky", "it", "the cat on the mat")
    for colour in ("red", "blue", "green")
]


def load_classifier(folder, **fields):
    model, report = AutoModelForSequenceClassification.from_pretrained(
        folder, output_loading_info=True, **fields
    )
    assert fields or not any(report.values()), report
    return model.eval()


def save_classifier(folder, base, **fields):
    torch.manual_seed(0)
    load_classifier(base, pad_token_id=0, **fields).save_pretrained(folder)
    return save_tokenizer(folder)


def rewards_of(model, tokenizer, chats):
    ids = [tokenizer.apply_chat_template(each)["input_ids"] for each in chats]
    return [model(torch.tensor([each])).logits.item() for each in ids]


@pytest.mark.parametrize(
    "layout",
    [{"micro_batch_size": 3}, {"nproc": 4, "mesh": "1,1,2,2"}, {"nproc": 6, "mesh": "2,3,1,1"}],
)
@pytest.mark.slow_after(1)
def test_a_reward_models_steps_are_trls(weft, llama, tmp_path, layout):
    start = save_classifier(tmp_path / "start", llama, num_labels=1)
    fields = {"center_rewards_coefficient": 0.1}
    recipe = OPTIMIZER | {"total_batch_size": 4, "max_steps": 3}
    run = weft.train(model=start, dataset=weft.rows(PAIRS), **recipe, **fields, **layout)
    config = trl.RewardConfig(**trl_oracle.config_fields(tmp_path, 4, 3), **fields)
    theirs = trl_oracle.train(trl.RewardTrainer, config, load_classifier(start), start, PAIRS)
    assert_steps_agree(run, theirs, "accuracy", "margin", "mean_reward")


@pytest.mark.parametrize("lora", [{}, {"lora_rank": 4}])
@pytest.mark.slow_after(1)
def test_a_new_reward_model_loads_in_transformers_and_serves_as_a_reward(
    weft, llama, tokenizer, lora
):
    rows = weft.rows(PAIRS)
    job = {"model": llama, "dataset": rows, "eval_dataset": rows, "objective": "reward"}
    job |= lora | {"max_steps": 10, "learning_rate": 1e-2, "save_steps": 6}
    run = weft.train(**job, output_dir="judge")
    assert run.series("eval_accuracy") == [1]
    assert_identical_runs(weft.train(**job, resume=run.folder / "checkpoint-6"), run)
    if lora:
        model = peft.PeftModel.from_pretrained(load_classifier(llama, num_labels=1), run.folder)
    else:
        model = load_classifier(run.folder)
    chosen, rejected = (
        torch.tensor(rewards_of(model, tokenizer, [row[side] for row in PAIRS]))
        for side in ("chosen", "rejected")
    )
    margin = weft.eval(model=run.folder, dataset=rows)["margin"]
    assert margin == approx((chosen - rejected).mean().item(), rel=1e-4)

    prompts = weft.rows([{"prompt": chat("the sky")}])
    settings = {"reward_funcs": "judge", "max_new_tokens": 3, "log_completions": True, "nproc": 2}
    lines = completions(weft.train(model=llama, dataset=prompts, **settings))
    lines = [line for line in lines if "<" not in line["completion"]]  # weft keeps those as text
    expected = rewards_of(model, tokenizer, [chat("the sky", line["completion"]) for line in lines])
    assert [line["rewards"]["judge"] for line in lines] == approx(expected, abs=1e-4)


@pytest.mark.parametrize("labels", [[0, 2, 1, 1], [0.5, -1.0, 2.0, 0.0]])
def test_a_classifiers_loss_and_gradient_are_transformers(weft, llama, tokenizer, labels):
    count = 3 if isinstance(labels[0], int) else 1
    start = save_classifier(weft.folder / "start", llama, num_labels=count)
    rows = [row | {"label": label} for row, label in zip(TEXTS, labels, strict=False)]
    run = weft.train(model=start, dataset=weft.rows(rows))
    model, loss = load_classifier(start), 0
    for row in rows:
        ids = tokenizer(row["text"], return_tensors="pt").input_ids
        loss += model(ids, labels=torch.tensor([row["label"]])).loss / len(rows)
    loss.backward()
    norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
    assert_steps_agree(run, [{"loss": loss.item(), "grad_norm": norm.item()}])


def test_a_new_classifier_gives_its_labels_names_in_a_pipeline(weft, llama):
    job = {"model": llama, "dataset": weft.rows(TEXTS), "objective": "classify"}
    run = weft.train(**job, max_steps=30, learning_rate=1e-2)
    tokenizer = AutoTokenizer.from_pretrained(run.folder)
    classify = pipeline("text-classification", load_classifier(run.folder), tokenizer=tokenizer)
    found = classify([row["text"] for row in TEXTS])
    assert [each["label"] for each in found] == [row["label"] for row in TEXTS]
    assert weft.eval(model=run.folder, dataset=job["dataset"])["accuracy"] == 1
    unknown = weft.rows([{"text": "it is", "label": "pink"}])
    assert "pink" in weft.refusal("eval", model=run.folder, dataset=unknown)
    assert "classifier" in weft.refusal("generate", model=run.folder, prompt="it is")
    assert "label red" in weft.run("data", **job).stdout
    message = weft.refusal("train", model=run.folder, dataset=weft.rows(PAIRS), objective="reward")
    assert "several classes" in message


def test_a_missing_number_is_not_a_class(weft, llama):
    rows = weft.folder / "rows.csv"
    rows.write_text("text,label\nthe cat,0.5\nthe sky,N/A\nthe mat,1.5\n")
    message = weft.refusal("train", model=llama, dataset=rows, objective="classify")
    assert "line 3" in message
    assert "expected a number" in message
