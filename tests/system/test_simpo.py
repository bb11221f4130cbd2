"""SimPO against the loss of TRL's CPOTrainer, on a transformers model."""

import warnings
from types import SimpleNamespace

import oracle
import pytest
import torch
import transformers
from pytest import approx

with warnings.catch_warnings(action="ignore"):  # that it is experimental
    from trl.experimental.cpo import CPOTrainer

PAIRS = [
    {"prompt": "the cat" + " sat" * count, "chosen": " on the mat", "rejected": " is blue" * count}
    for count in range(1, 6)
]
STEPS, RATE = 3, 1e-3


def score_with_trl(model, sides, beta, gamma):
    """Chosen and rejected answers alternate in `sides`."""
    means = []
    for side in sides:
        ids, labels = (torch.tensor([side[name]]) for name in ("input_ids", "labels"))
        means.append(CPOTrainer.get_batch_logps(model(ids).logits, labels, average_log_prob=True))
    trainer = SimpleNamespace(
        loss_type="simpo",
        beta=beta,
        simpo_gamma=gamma,
        alpha=0.0,
        label_smoothing=0.0,
        accelerator=SimpleNamespace(device="cpu"),
    )
    chosen, rejected = torch.cat(means[::2]), torch.cat(means[1::2])
    losses, chosen_rewards, rejected_rewards = CPOTrainer.cpo_loss(trainer, chosen, rejected)
    return {
        "loss": losses.mean(),
        "rewards/chosen": chosen_rewards.mean(),
        "rewards/rejected": rejected_rewards.mean(),
        "rewards/accuracies": (chosen_rewards > rejected_rewards).float().mean(),
        "logps/chosen": chosen.mean(),
    }


def train_with_trl(model, sides, beta, gamma):
    optimizer = torch.optim.AdamW(model.parameters(), RATE, weight_decay=0)
    scheduler = transformers.get_scheduler("linear", optimizer, 0, STEPS)
    history = []
    for _ in range(STEPS):
        scores = score_with_trl(model, sides, beta, gamma)
        scores["loss"].backward()
        scores["grad_norm"] = torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        history.append({name: value.item() for name, value in scores.items()})
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
    return history


@pytest.mark.parametrize(
    ("fields", "layout"),
    [
        ({"beta": 2.0, "simpo_gamma": 1.2}, {"micro_batch_size": 2}),
        pytest.param({}, {"nproc": 4, "mesh": "1,2,1,2"}, marks=pytest.mark.slow),
    ],
)
def test_training_and_eval_are_trls(weft, llama, fields, layout):
    data = {"model": llama, "dataset": weft.rows(PAIRS)}
    model, sides = oracle.load(llama), weft.examples(**data, objective="simpo")
    beta, gamma = fields.get("beta", 0.1), fields.get("simpo_gamma", 0.5)
    expected = train_with_trl(model, sides, beta, gamma)
    recipe = {"total_batch_size": len(PAIRS), "max_steps": STEPS, "learning_rate": RATE}
    run = weft.train(**data, **recipe, **fields, **layout, objective="simpo")
    for name in expected[0]:
        assert run.series(name) == approx([step[name] for step in expected], rel=1e-4), name

    # `eval` recalls the method and its settings from the run.
    scores = weft.eval(**data | {"model": run.folder})
    for name, value in score_with_trl(model, sides, beta, gamma).items():
        assert scores[name] == approx(value.item(), rel=1e-3), name


@pytest.mark.parametrize(("before", "after"), [("auto", "simpo"), ("simpo", "auto")])
def test_resuming_with_another_method_is_refused(weft, llama, before, after):
    job = {"model": llama, "dataset": weft.rows(PAIRS), "total_batch_size": 2}
    run = weft.train(**job, max_steps=1, objective=before)
    message = weft.refusal("train", **job, max_steps=2, objective=after, output_dir=run.folder)
    assert f"objective was {before}, and is {after}".replace("auto", "dpo") in message


def test_the_best_checkpoint_is_not_one_that_another_method_scored(weft, llama):
    rows = weft.rows(PAIRS)
    job = {"model": llama, "dataset": rows, "eval_dataset": rows, "total_batch_size": 2}
    job |= {"eval_steps": 1, "load_best_model_at_end": True, "scheduler": "constant"}
    first = weft.train(**job, max_steps=1)
    job |= {"objective": "simpo", "resume_with_changes": True, "output_dir": first.folder}
    result = weft.run("train", **job, max_steps=2)
    dpo, simpo = first.series("eval_loss")
    assert dpo < simpo
    assert f"The best evaluation has eval_loss {simpo:.5g}" in result.stderr


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"simpo_gamma": 1}, "pass --objective simpo"),
        ({"objective": "simpo", "cpo_alpha": 1}, "adds no SFT loss"),
        ({"objective": "simpo", "loss_type": "ipo"}, "loss_type is ipo"),
        ({"objective": "simpo", "ref_model": "other"}, "ref_model is set"),
    ],
)
def test_another_methods_settings_are_refused(weft, llama, settings, cause):
    assert cause in weft.refusal("train", model=llama, dataset=weft.rows(PAIRS), **settings)
