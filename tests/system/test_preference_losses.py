"""KTO, ORPO and DPO's further losses against TRL's trainers."""

import warnings

import datasets
import oracle
import pytest
import trl
import trl_oracle
from adapters import load_adapter, save_adapter
from measures import assert_identical_runs
from pytest import approx
from tiny_models import chat
from trl_oracle import OPTIMIZER, assert_steps_agree

with warnings.catch_warnings(action="ignore"):  # that it is experimental
    from trl.experimental.orpo import ORPOConfig, ORPOTrainer

PAIRS = [
    {"prompt": "the cat" + " sat" * count, "chosen": " on the mat", "rejected": " is blue" * count}
    for count in range(1, 5)
]
RATED = [
    {
        "prompt": chat("the cat" + " sat" * count),
        "completion": chat("", "it is" + " blue" * count)[1:],
        "label": count != 2,
    }
    for count in range(4)
]
RATED_TEXTS = [
    row
    | {"prompt": row["prompt"][0]["content"], "completion": " " + row["completion"][0]["content"]}
    for row in RATED
]
STEPS = 3
RECIPE = OPTIMIZER | {"total_batch_size": 4, "max_steps": STEPS}
MESH = {"nproc": 4, "mesh": "1,2,1,2"}


def as_flags(fields):
    return {
        key: ",".join(map(str, value)) if isinstance(value, list) else value
        for key, value in fields.items()
    }


@pytest.mark.parametrize(
    ("fields", "layout"),
    [
        (
            {
                "loss_type": ["robust", "sigmoid_norm", "apo_zero", "sft"],
                "loss_weights": [1, 2, 0.5, 0.1],
                "label_smoothing": 0.2,
            },
            {"micro_batch_size": 3},
        ),
        ({"loss_type": ["apo_down", "nca_pair", "bco_pair", "sft"], "beta": 0.4}, MESH),
        ({"loss_type": ["sppo_hard"]}, {"nproc": 2, "mesh": "1,1,2,1"}),
    ],
)
@pytest.mark.slow_after(1)
def test_dpos_losses_are_trls(weft, llama, tmp_path, fields, layout):
    run = weft.train(model=llama, dataset=weft.rows(PAIRS), **RECIPE, **as_flags(fields), **layout)
    config = trl.DPOConfig(**trl_oracle.config_fields(tmp_path, 4, STEPS), **fields)
    theirs = trl_oracle.train(trl.DPOTrainer, config, oracle.load(llama), llama, PAIRS)
    assert_steps_agree(run, theirs)


@pytest.mark.parametrize("layout", [{"micro_batch_size": 3}, MESH])
@pytest.mark.slow_after(1)
def test_orpo_is_trls(weft, llama, tmp_path, layout):
    data = {"model": llama, "dataset": weft.rows(PAIRS)}
    run = weft.train(**data, **RECIPE, **layout, objective="orpo", beta=0.3)
    fields = trl_oracle.config_fields(tmp_path, 4, STEPS) | {"remove_unused_columns": False}
    config = ORPOConfig(**fields, beta=0.3)
    theirs = trl_oracle.train(ORPOTrainer, config, oracle.load(llama), llama, PAIRS)
    assert_steps_agree(run, theirs, "rewards/chosen", "rewards/rejected")


@pytest.mark.parametrize(
    ("fields", "layout", "is_adapter"),
    [
        ({"desirable_weight": 1.5, "undesirable_weight": 0.7}, {"micro_batch_size": 3}, False),
        ({"beta": 0.3}, MESH, True),
        ({"loss_type": "apo_zero_unpaired"}, {"nproc": 2, "mesh": "1,1,2,1"}, False),
    ],
)
@pytest.mark.slow_after(1)
def test_kto_is_trls(weft, llama, tmp_path, fields, layout, is_adapter):
    start = save_adapter(tmp_path / "adapter", llama) if is_adapter else llama
    # On chats an adapter would also train the rows of the turn tokens.
    rows = RATED_TEXTS if is_adapter else RATED
    # TRL shuffles the rows once, and then pairs up neighbours.
    shuffled = datasets.Dataset.from_list(rows).shuffle(seed=42)
    run = weft.train(model=start, dataset=weft.rows(shuffled), **RECIPE, **fields, **layout)
    config = trl.KTOConfig(**trl_oracle.config_fields(tmp_path, 4, STEPS), **fields)
    model = load_adapter(start, llama) if is_adapter else oracle.load(llama)
    theirs = trl_oracle.train(trl.KTOTrainer, config, model, llama, rows)
    assert_steps_agree(run, theirs, "logps/chosen", "logps/rejected", "kl")
    assert "loss_type" in fields or run.series("kl")[-1] > 0


def test_kto_resumes_and_eval_recalls_its_reference(weft, llama):
    rows = weft.rows(RATED)
    job = RECIPE | {"model": llama, "dataset": rows, "eval_dataset": rows, "beta": 0.3}
    job |= {"lora_rank": 2, "save_steps": 2}
    run = weft.train(**job)
    assert "--desirable_weight 0.333" in run.stderr
    assert_identical_runs(weft.train(**job, resume=run.folder / "checkpoint-2"), run)
    scores = weft.eval(model=run.folder, dataset=rows)
    assert [scores["loss"]] == approx(run.series("eval_loss"), rel=1e-5)
    assert "loss" not in weft.eval(model=llama, dataset=rows)


@pytest.mark.parametrize(
    ("rows", "settings", "cause"),
    [
        (RATED, {"total_batch_size": 1}, "Raise --total_batch_size"),
        (RATED, {"on_bad_row": "skip"}, "--objective kto"),
        (PAIRS, {"label_smoothing": 0.1}, "--loss_type robust"),
        (PAIRS, {"loss_type": "sigmoid,sft", "loss_weights": 1}, "one weight for each"),
        (PAIRS, {"beta": 0}, "Set it above 0"),
    ],
)
def test_settings_that_cannot_work_are_refused(weft, llama, rows, settings, cause):
    assert cause in weft.refusal("train", model=llama, dataset=weft.rows(rows), **settings)
