"""What the tests against TRL's trainers share."""

import datasets
from program import read_rows
from pytest import approx
from transformers import AutoTokenizer

# Adam's first steps magnify the rounding errors of gradients far below its epsilon.
OPTIMIZER = {"learning_rate": 1e-3, "adam_epsilon": 1e-4}


def config_fields(scratch, rows, steps):
    return OPTIMIZER | {
        "output_dir": scratch,
        "per_device_train_batch_size": rows,
        "max_steps": steps,
        "train_sampling_strategy": "sequential",
        "logging_steps": 1,
        "save_strategy": "no",
        "report_to": "none",
        "gradient_checkpointing": False,
        "bf16": False,
        "use_cpu": True,
    }


def train(trainer_class, config, model, folder, rows, **more):
    """Each step's log."""
    trainer = trainer_class(
        model,
        args=config,
        train_dataset=datasets.Dataset.from_list(rows),
        processing_class=AutoTokenizer.from_pretrained(folder, pad_token="<unk>"),
        **more,
    )
    trainer.train()
    return trainer.state.log_history[: config.max_steps]


def assert_steps_agree(run, theirs, *metrics):
    for name in ("loss", "grad_norm", *metrics):
        expected = [line[name] for line in theirs if name in line]
        assert expected, name
        assert run.series(name) == approx(expected, rel=1e-4, abs=2e-6), name


def completions(run):
    return read_rows((run.folder / "completions.jsonl").read_text())
