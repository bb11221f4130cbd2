"""Label smoothing, z-loss and the experts' balance loss."""

import math

import oracle
import pytest
import torch
from measures import assert_gradients_agree, first_gradients
from pytest import approx
from tiny_models import random_examples, save_model
from transformers.trainer_pt_utils import LabelSmoother

EXAMPLES = random_examples(5)


@pytest.mark.parametrize("layout", [{}, {"nproc": 3, "mesh": "1,1,3,1", "loss_chunk": 16}])
def test_label_smoothing_and_z_loss_follow_their_definitions(weft, tmp_path, layout):
    folder = save_model(tmp_path / "model", "gemma2")
    model, total = oracle.load(folder), 0
    for example in EXAMPLES:
        labels = torch.tensor([example["labels"]])
        output = model(torch.tensor([example["input_ids"]]))
        squares = output.logits[:, :-1][labels[:, 1:] != -100].logsumexp(-1).square()
        smoothed = LabelSmoother(0.2)(output, labels, shift_labels=True)
        total += smoothed * len(squares) + 0.01 * squares.sum()
    total /= sum(map(oracle.targets, EXAMPLES))
    total.backward()

    terms = {"label_smoothing_factor": 0.2, "z_loss": 0.01} | layout
    expected = {name: weight.grad for name, weight in model.named_parameters()}
    assert_gradients_agree(first_gradients(weft, folder, EXAMPLES, **terms), expected)
    result = weft.eval(model=folder, dataset=weft.rows(EXAMPLES), **terms)
    assert result["loss"] == approx(total.item(), rel=1e-5)
    assert math.log(result["perplexity"]) == approx(oracle.mean_loss(model, EXAMPLES), rel=1e-5)


@pytest.mark.parametrize(
    ("settings", "weight"),
    [
        ({}, 0),
        ({"output_router_logits": True}, 0.25),
        ({"router_aux_loss_coef": 2}, 2),
        ({"model_config": "router_aux_loss_coef=3"}, 3),
        ({"model_config": "output_router_logits=true"}, 0.25),
    ],
)
def test_the_balance_loss_is_on_only_where_it_is_asked_for(weft, tmp_path, settings, weight):
    folder = save_model(tmp_path / "model", "qwen3_moe", router_aux_loss_coef=0.25)
    model = oracle.load(folder, output_router_logits=True, router_aux_loss_coef=float(weight))
    run = weft.train(model=folder, dataset=weft.rows(EXAMPLES), **settings)
    expected = oracle.train(model, EXAMPLES, 8, 1, 0)
    for metric in ("loss", "grad_norm"):
        assert run.series(metric) == approx(expected[metric], rel=1e-5)
    assert (f"load-balancing loss {weight}" if weight else "no load-balancing loss") in run.stderr


def test_nothing_but_an_examples_own_tokens_counts_in_its_balance(weft, tmp_path):
    """Along sp and fsdp, three tokens leave some ranks without any."""
    folder = save_model(tmp_path / "model", "mixtral")
    short = [{"input_ids": [5, 6, 7], "labels": [5, 6, 7]}]
    expected = oracle.train(oracle.load(folder), short, 1, 1, 0)
    for layout in (
        {"packing": True, "max_length": 8},
        {"nproc": 4, "mesh": "1,1,1,4"},
        {"nproc": 2},
    ):
        run = weft.train(model=folder, dataset=weft.rows(short), **layout)
        for metric in ("loss", "grad_norm"):
            assert run.series(metric) == approx(expected[metric], rel=1e-5)


def test_a_balance_loss_that_cannot_be_had_is_not_passed_over(weft, llama, tmp_path):
    settings = {"dataset": weft.rows(EXAMPLES), "router_aux_loss_coef": 0.1}
    assert "has no experts" in weft.train(model=llama, **settings).stderr
    folder = save_model(tmp_path / "model", "mixtral")
    message = weft.refusal("train", model=folder, output_router_logits=False, **settings)
    assert "output_router_logits is false" in message
