"""Runs that keep the optimizer's state, or the weights too, on the host, against plain ones."""

from functools import partial

from case import Case
from comparison import compare
from findings import Finding
from schedule import Stage
from workloads import TINY, Workload

# Its copies take long enough that a missing wait between streams can show.
MEDIUM = Workload(8192, 1024, 4096, 4, 8, 2, 256, batch_size=8, micro_batch_size=4)
SUMMARIES = {
    "optimizer": "of optimizer state to the host",
    "all": "of weights and optimizer state to the host",
}


def train(level: str, dtype: str, case: Case) -> Finding:
    workload = TINY if case.machine.card.is_simulated else MEDIUM
    settings = workload.write(case.folder) | {"micro_batch_size": workload.micro_batch_size}
    settings |= {"dtype": dtype, "param_dtype": dtype, "max_steps": 4, "learning_rate": 1e-4}
    run, plain = (case.start_training(settings | {"offload": each}) for each in (level, "none"))
    found, expected = case.finish_training(run), case.finish_training(plain)
    if SUMMARIES[level] not in run.stderr:
        return Finding("FAILED", f"weft's summary lacks {SUMMARIES[level]!r}")
    return compare(found, expected, dtype)


STAGE = Stage(
    "offload",
    "against runs without offload",
    seconds=20,
    cases=lambda _: {
        f"offload {level}, {dtype}": partial(train, level, dtype)
        for dtype in ("float32", "bfloat16")
        for level in SUMMARIES
    },
)
