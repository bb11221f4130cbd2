"""A run that is killed and started again, against an unbroken one."""

import re
from functools import partial

from case import Case, Settings, read_metrics
from comparison import compare
from findings import Finding
from schedule import Stage
from workloads import TINY

SAVE_STEPS = 4
FURTHER_STEPS = 5


def kill_and_resume(further: Settings, case: Case) -> Finding:
    # No run gets to its end, so the kill comes mid-run however fast the card is.
    settings = TINY.write(case.folder, batches=3) | further
    settings |= {"max_steps": 100_000, "learning_rate": 1e-3, "shuffle": True}
    saving = settings | {"save_strategy": "steps", "save_steps": SAVE_STEPS}

    killed = case.start_training(saving)
    folder = killed.folder / "out"

    def is_past_a_checkpoint() -> bool:
        return len(read_metrics(killed)) > SAVE_STEPS + 1 and any(folder.glob("checkpoint-*"))

    last_step = len(case.finish_training(killed, until=is_past_a_checkpoint)["step"])
    steps = last_step + FURTHER_STEPS
    resumed = case.start_training(saving | {"output_dir": folder})
    (resumed.folder / "out").symlink_to(folder)
    unbroken = case.start_training(settings)
    found = case.finish_training(resumed, until=lambda: len(read_metrics(resumed)) >= steps)
    expected = case.finish_training(unbroken, until=lambda: len(read_metrics(unbroken)) >= steps)
    found, expected = ({k: v[:steps] for k, v in run.items()} for run in (found, expected))

    # A run that started afresh would agree too.
    if not (start := re.search(r"after step (\d+)", resumed.stderr)):
        return Finding("FAILED", f"weft does not say that it resumed\n{resumed.last_words()}")
    if found["step"] != expected["step"]:
        return Finding("FAILED", f"metrics.jsonl has the steps {found['step']}")
    finding = compare(found, expected, "float32")
    text = f"{finding.text}; killed after step {last_step}, resumed from step {start[1]}"
    return Finding(finding.status, text, finding.figures)


STAGE = Stage(
    "resume",
    "a SIGKILL and a resume, against an unbroken run",
    seconds=20,
    cases=lambda _: {
        "full training": partial(kill_and_resume, {}),
        "offloaded": partial(kill_and_resume, {"offload": "all"}),
    },
)
