"""The learning rate, update by update, against transformers' schedules."""

import json

import pytest
import torch
from measures import assert_identical_runs
from program import checkpoint_steps
from pytest import approx
from tiny_models import random_examples
from transformers import get_scheduler

PEAK, UPDATES = 2e-3, 12
WSD = "warmup_stable_decay"


def their_rates(name, warmup, options):
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=PEAK)
    scheduler = get_scheduler(name, optimizer, warmup, UPDATES, options)
    rates = []
    for _ in range(UPDATES):
        rates.append(scheduler.get_last_lr()[0])
        optimizer.step()
        scheduler.step()
    return approx(rates, rel=1e-12, abs=1e-18)


@pytest.fixture
def job(weft, llama):
    dataset = weft.rows(random_examples(3, longest=8))
    return {"model": llama, "dataset": dataset, "learning_rate": PEAK, "max_steps": UPDATES}


@pytest.mark.filterwarnings("ignore:Both num_training_steps")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("constant_with_warmup", {}),
        ("cosine", {"num_cycles": 1.5}),
        ("cosine_with_min_lr", {"min_lr_rate": 0.1}),
        (WSD, {"num_decay_steps": 4, "min_lr_ratio": 0.2}),
        (WSD, {"num_decay_steps": 11, "decay_type": "1-sqrt", "warmup_type": "cosine"}),
        (WSD, {"num_decay_steps": 3, "num_stable_steps": 2, "decay_type": "linear"}),
    ],
)
def test_transformers_names_and_options_give_its_rates(weft, job, name, options):
    kwargs = json.dumps(options)
    run = weft.train(**job, lr_scheduler_type=name, lr_scheduler_kwargs=kwargs, warmup_ratio=0.2)
    assert run.series("learning_rate") == their_rates(name, 3, options)


@pytest.mark.parametrize(
    ("scheduler", "name", "options"),
    [
        ("warm_up_linear", "polynomial", {"lr_end": PEAK / 4}),
        ("warm_up_cosine", "cosine_with_min_lr", {"min_lr": PEAK / 4}),
        ("none", "constant_with_warmup", {}),
        ("wsd", WSD, {"num_decay_steps": 2, "min_lr_ratio": 0.25}),
    ],
)
def test_wefts_and_easydels_names_take_an_end_rate(weft, job, scheduler, name, options):
    run = weft.train(**job, scheduler=scheduler, warmup_steps=2, learning_rate_end=PEAK / 4)
    assert run.series("learning_rate") == their_rates(name, 2, options)


@pytest.mark.slow
def test_wsd_is_extended_as_if_it_had_been_longer_all_along(weft, job):
    job |= {"scheduler": "wsd", "decay_steps": 0.5, "warmup_steps": 1, "save_total_limit": 1}
    unbroken = weft.train(**job)
    short = job | {"max_steps": 6}

    weft.train(**short, output_dir="early", training_time="1s")
    run = weft.train(**job, output_dir="early")
    assert "rises again" not in run.stderr
    assert_identical_runs(run, unbroken)

    assert checkpoint_steps(weft.train(**short, output_dir="late").folder) == [3, 6]
    assert "--resume late/checkpoint-3" in weft.train(**short, output_dir="late").stderr
    run = weft.train(**job, output_dir="late", resume="late/checkpoint-3")
    assert "rises again" not in run.stderr
    assert_identical_runs(run, unbroken)
    assert "rises again" in weft.train(**job | {"max_steps": 14}, output_dir="late").stderr


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"decay_steps": 3}, "decay_steps is for the wsd schedule"),
        ({"lr_scheduler_kwargs": "power=2"}, "has power, which a linear schedule does not take"),
        ({"lr_scheduler_kwargs": "min_lr_rate=2"}, "expected a number from 0 to 1"),
        ({"lr_scheduler_kwargs": "min_lr=1e-5", "learning_rate_end": 1e-6}, "different end rates"),
        ({"lr_scheduler_kwargs": "decay_type=fast", "scheduler": "wsd"}, "cosine or 1-sqrt"),
    ],
)
def test_an_option_that_does_not_fit_is_refused(weft, job, settings, cause):
    assert cause in weft.refusal("train", **job | settings)
