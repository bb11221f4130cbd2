"""What a case runs weft with: a folder of its own, a deadline, and the rules for every run."""

import json
import re
import shutil
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from child import Child
from findings import CaseEnded, Report
from machine import Machine

Settings = dict[str, Any]
Series = dict[str, list[Any]]  # each metric's value at each optimizer step

SECONDS_TO_HANG = 60
# weft goes on without a kernel that fails its self-check, and so gives right results.
KERNEL_WARNING = re.compile(r"^warning: .*(kernel|cuDNN|replaced).*(\n .*)*", re.MULTILINE)


def read_metrics(run: Child) -> list[dict[str, Any]]:
    """The whole lines so far."""
    path = run.folder / "out/metrics.jsonl"
    text = path.read_text() if path.exists() else ""
    return [json.loads(line) for line in text.split("\n")[:-1]]


class Case:
    def __init__(
        self, title: str, machine: Machine, report: Report, deadline: float, is_alone: bool
    ) -> None:
        self.title, self.machine, self.report, self.deadline = title, machine, report, deadline
        self.folder = Path(tempfile.mkdtemp(dir=machine.scratch))
        self.variables = {} if is_alone else {"OMP_NUM_THREADS": "1"}
        self.children: list[Child] = []
        self.lock = threading.Lock()

    def close(self) -> None:
        """Ends its processes, and logs all that they printed."""
        with self.lock:
            self.deadline = 0
            for child in self.children:
                child.kill()
                self.report.log(f"==== {self.title}\n{child.transcript()}")
            self.children.clear()
            shutil.rmtree(self.folder, ignore_errors=True)

    def start(self, command: list[str], variables: dict[str, str] | None = None) -> Child:
        with self.lock:
            if time.monotonic() >= self.deadline:
                raise CaseEnded("CUT OFF", "the stage's time ran out")
            environment = self.machine.environment | self.variables | (variables or {})
            child = Child(command, Path(tempfile.mkdtemp(dir=self.folder)), environment)
            self.children.append(child)
            return child

    def start_weft(
        self, command: str, settings: Settings, variables: dict[str, str] | None = None
    ) -> Child:
        if settings.get("dtype") == "bfloat16" and self.machine.card.capability < 8:
            raise CaseEnded("skipped", "this card has no bfloat16")
        flags = [f"--{key}={value}" for key, value in settings.items()]
        return self.start([*self.machine.command, command, *flags], variables)

    def start_training(self, settings: Settings, variables: dict[str, str] | None = None) -> Child:
        """On the GPU, in float32 and in file order, unless the settings say otherwise."""
        defaults = {"device": "cuda", "nproc": 1, "dtype": "float32", "shuffle": False}
        defaults |= {"output_dir": "out", "save_strategy": "no"}
        return self.start_weft("train", defaults | settings, variables)

    def wait(
        self,
        child: Child,
        seconds: float = SECONDS_TO_HANG,
        until: Callable[[], bool] | None = None,
    ) -> None:
        """For exit status 0; or for `until` to hold, and then the child is killed."""
        while child.is_running():
            if until and until():
                child.kill()
                return
            if time.monotonic() >= self.deadline:
                raise CaseEnded("CUT OFF", f"the stage's time ran out\n{child.last_words()}")
            if time.monotonic() >= child.start + seconds:
                raise CaseEnded("FAILED", f"no end after {seconds:.0f} s\n{child.last_words()}")
            time.sleep(0.02)
        child.kill()
        if child.process.returncode != 0:
            raise CaseEnded("FAILED", f"{child.ending()}\n{child.last_words()}")

    def finish_training(
        self, run: Child, seconds: float = SECONDS_TO_HANG, until: Callable[[], bool] | None = None
    ) -> Series:
        self.wait(run, seconds, until)
        if "--device=cuda" in run.command and not re.search(r"on \d+ GPUs? \(", run.stderr):
            raise CaseEnded("FAILED", f"weft does not say that it ran on a GPU\n{run.last_words()}")
        if warning := KERNEL_WARNING.search(run.stderr):
            raise CaseEnded("FAILED", f"a kernel failed the self-check\n{warning[0]}")
        if not (lines := read_metrics(run)):
            raise CaseEnded("FAILED", f"metrics.jsonl has no step\n{run.last_words()}")
        return {name: [line.get(name) for line in lines] for name in lines[0]}

    def output_of(self, command: str, settings: Settings) -> str:
        child = self.start_weft(command, settings)
        self.wait(child)
        return child.stdout
