"""Runs the stages in order, and shares the time and the card among them."""

import contextlib
import os
import re
import sys
import threading
import time
import traceback
from collections.abc import Callable
from concurrent import futures
from dataclasses import dataclass

from case import Case
from child import Child
from findings import CaseEnded, Finding, Report
from machine import Machine

Cases = dict[str, Callable[[Case], Finding]]

MOST_SECONDS_FOR_WARM_UPS = 120


@dataclass(frozen=True)
class Stage:
    name: str
    title: str
    # Kept free for it. A stage may also use what the earlier ones left and the later ones spare.
    seconds: float
    cases: Callable[[Machine], Cases]
    # Its cases run one at a time, with nothing else on the card.
    is_alone: bool = False
    # Work for the CPU, which starts in a thread as the check does.
    prepare: Callable[[], object] | None = None
    # Starts processes for the named cases, which may use the card beside stages that share it.
    warm_up: Callable[[Case, list[str]], None] | None = None


def cases_at_once(machine: Machine) -> int:
    cores = len(os.sched_getaffinity(0))
    return max(1, min(3 * cores // 4, int(machine.card.memory / 6e9)))


def attempt(work: Callable[[Case], Finding], case: Case) -> Finding:
    try:
        return work(case)
    except CaseEnded as ending:
        return ending.finding
    except Exception as error:
        case.report.log(f"==== {case.title}\n{traceback.format_exc()}")
        return Finding("FAILED", f"the check raised {error!r:.300}; log.txt has the traceback")
    finally:
        case.close()


def run_stage(
    stage: Stage, cases: Cases, machine: Machine, report: Report, deadline: float
) -> None:
    started: dict[str, Case] = {}

    def run(name: str) -> None:
        if (start := time.monotonic()) < deadline:
            started[name] = Case(f"{stage.name}: {name}", machine, report, deadline, stage.is_alone)
            report.add(
                stage.name, name, attempt(cases[name], started[name]), time.monotonic() - start
            )

    pool = futures.ThreadPoolExecutor(1 if stage.is_alone else cases_at_once(machine))
    try:
        # The cases watch the deadline themselves. This one is for a reference that hangs.
        futures.wait([pool.submit(run, name) for name in cases], deadline + 2 - time.monotonic())
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for name in cases:
            report.add(
                stage.name, name, Finding("CUT OFF" if name in started else "NOT RUN", ""), 0
            )
        for case in list(started.values()):
            case.close()


def wait_for(children: list[Child], deadline: float) -> None:
    while time.monotonic() < deadline and any(child.is_running() for child in children):
        time.sleep(0.1)


def quietly(work: Callable[[], object]) -> None:
    """The cases meet the same error, and report it."""
    with contextlib.suppress(Exception):
        work()


def choose(stages: list[Stage], pattern: str, machine: Machine) -> dict[Stage, Cases]:
    chosen = {}
    for stage in stages:
        if cases := {k: v for k, v in stage.cases(machine).items() if re.search(pattern, k)}:
            chosen[stage] = cases
    if not chosen:
        names = "; ".join(name for stage in stages for name in stage.cases(machine))
        sys.exit(f"error: no case matches {pattern!r}. The cases are: {names}")
    return chosen


def run_stages(
    stages: list[Stage], pattern: str, machine: Machine, report: Report, end: float
) -> None:
    chosen = choose(stages, pattern, machine)
    for stage in chosen:
        if stage.prepare:
            threading.Thread(target=quietly, args=[stage.prepare], daemon=True).start()
    left = list(chosen)
    warm_ups: dict[Stage, Case] = {}
    try:
        while left:
            stage, now = left[0], time.monotonic()
            spare = end - now - sum(each.seconds for each in left)
            deadline = min(end, now + stage.seconds + max(0, spare))
            report.announce(f"{stage.name}: {stage.title}")
            for later in left[:1] if stage.is_alone else left:
                if later.warm_up and later not in warm_ups:
                    warm_ups[later] = Case(f"{later.name}: warm-up", machine, report, end, False)
                    with contextlib.suppress(CaseEnded):
                        later.warm_up(warm_ups[later], list(chosen[later]))
            if stage.is_alone:
                for case in warm_ups.values():
                    wait_for(case.children, now + min(spare / 2, MOST_SECONDS_FOR_WARM_UPS))
                    case.close()
            run_stage(stage, chosen[stage], machine, report, deadline)
            left.pop(0)
    except KeyboardInterrupt:
        for stage in left:
            for name in chosen[stage]:
                report.add(stage.name, name, Finding("NOT RUN", "interrupted"), 0)
    finally:
        for case in warm_ups.values():
            case.close()
