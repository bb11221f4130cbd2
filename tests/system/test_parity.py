"""weft against transformers, on tiny random models."""

import math

import oracle
import pytest
import torch
from measures import assert_gradients_agree, first_gradients, their_gradients
from pytest import approx
from tiny_models import CONFIGS, random_examples, save_model

EXAMPLES = random_examples(13)


@pytest.mark.parametrize("name", CONFIGS)
def test_each_tensors_gradient_is_transformers(weft, tmp_path, name):
    model = save_model(tmp_path / name, name)
    assert_gradients_agree(first_gradients(weft, model, EXAMPLES), their_gradients(model, EXAMPLES))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("llama_tied", {"nproc": 2, "micro_batch_size": 3}),
        ("llama_biased", {"nproc": 3, "gradient_checkpointing": True, "loss_chunk": 7}),
        ("gpt2", {"nproc": 3, "micro_batch_size": 1}),
        ("gpt2_untied", {"micro_batch_size": 2, "gradient_checkpointing": True}),
    ],
)
@pytest.mark.slow_after(1)
def test_layout_changes_no_gradient(weft, tmp_path, name, settings):
    model = save_model(tmp_path / name, name)
    found = first_gradients(weft, model, EXAMPLES, **settings)
    assert_gradients_agree(found, their_gradients(model, EXAMPLES))


@pytest.mark.parametrize(("name", "nproc"), [("llama_tied", 1), ("llama_biased", 2), ("gpt2", 1)])
def test_bfloat16_gradients_are_as_near_as_autocasts(weft, tmp_path, name, nproc):
    folder = save_model(tmp_path / name, name)
    exact, rounded = oracle.load(folder), oracle.load(folder)
    oracle.backward(exact, EXAMPLES)
    with torch.autocast("cpu", torch.bfloat16, cache_enabled=False):
        loss = sum(oracle.losses(rounded, EXAMPLES))
    loss.backward()
    found = first_gradients(weft, folder, EXAMPLES, dtype="bfloat16", nproc=nproc)
    for (key, weight), peer in zip(exact.named_parameters(), rounded.parameters(), strict=True):
        error = (found[key] - weight.grad).norm()
        assert 1e-4 * weight.grad.norm() < error < 2 * (peer.grad - weight.grad).norm(), key


@pytest.mark.parametrize("name", CONFIGS)
@pytest.mark.slow_after(2)
def test_ten_updates_and_the_saved_model_are_transformers(weft, tmp_path, name):
    folder, dataset = save_model(tmp_path / name, name), weft.rows(EXAMPLES)
    run = weft.train(
        model=folder,
        dataset=dataset,
        total_batch_size=2,
        gradient_accumulation_steps=2,
        max_steps=10,
        learning_rate=3e-3,
        warmup_steps=2,
        weight_decay=0.5,
    )
    model = oracle.load(folder)
    expected = oracle.train(model, EXAMPLES, 4, 10, 3e-3, warmup=2, decay=0.5)
    assert min(expected["grad_norm"]) > 1, "clipping should be active"
    for metric, values in expected.items():
        assert run.series(metric) == approx(values, rel=1e-4), metric

    loss = weft.eval(model=run.folder, dataset=dataset)["loss"]
    assert loss == approx(oracle.mean_loss(oracle.load(run.folder), EXAMPLES), rel=1e-5)
    assert loss == approx(oracle.mean_loss(model, EXAMPLES), rel=1e-4)


@pytest.mark.parametrize(
    ("scheduler", "their_name"), [("cosine", "cosine"), ("constant", "constant_with_warmup")]
)
def test_other_schedules_are_transformers(weft, llama, scheduler, their_name):
    run = weft.train(
        model=llama,
        dataset=weft.rows(EXAMPLES),
        max_steps=7,
        learning_rate=1e-3,
        lr_scheduler_type=scheduler,
        warmup_ratio=0.2,
    )
    expected = oracle.train(oracle.load(llama), EXAMPLES, 8, 7, 1e-3, schedule=their_name, warmup=2)
    for metric, values in expected.items():
        assert run.series(metric) == approx(values, rel=1e-4), metric


@pytest.mark.parametrize(
    "settings", [{}, {"micro_batch_size": 1}, {"micro_batch_size": 2, "nproc": 2}]
)
def test_evaluation_is_the_mean_over_targets_whatever_the_batch(weft, llama, settings):
    model = oracle.load(llama)
    examples = []
    for count in (1, 2, 3, 4, 10):
        ids = [7 + count]
        for index in range(count):  # every other target is the one that the model predicts
            predicted = model(torch.tensor([ids])).logits[0, -1].argmax().item()
            ids.append((predicted + index % 2) % 300)
        examples.append({"input_ids": ids, "labels": ids})
    correct = sum(
        (model(ids[None]).logits[0, :-1].argmax(-1) == ids[1:]).sum().item()
        for ids in (torch.tensor(example["input_ids"]) for example in examples)
    )
    loss = oracle.mean_loss(model, examples)
    assert 0 < correct < 20
    assert weft.eval(model=llama, dataset=weft.rows(examples), **settings) == approx(
        {"loss": loss, "perplexity": math.exp(loss), "accuracy": correct / 20, "tokens": 20},
        rel=1e-5,
    )
