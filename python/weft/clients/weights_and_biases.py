"""Follows a run's metrics.jsonl, and logs it through wandb. The program starts this.

Standard input is a socket with lines of JSON. The first describes the run, and the second, if the
program lives to send it, has the run's status. A line's own step gives its step in W&B, so a run
that goes on sends just the lines that W&B lacks.
"""

import hashlib
import itertools
import json
import os
import select
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Message = dict[str, Any]

SECONDS_BETWEEN_LOOKS = 0.5
SECONDS_BETWEEN_CHECKS = 60
SECONDS_TO_CONNECT = 30
SECONDS_AS_AN_ORPHAN = 60


class RefusalError(Exception):
    pass


class Program:
    def __init__(self) -> None:
        self.socket = socket.socket(fileno=os.dup(0))
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        self.lines = self.socket.makefile("rb")
        self.status = "running"

    def tell(self, kind: str, text: str = "") -> None:
        self.socket.sendall(json.dumps({kind: text[:2000]}).encode() + b"\n")

    def hear(self) -> Message:
        return dict(json.loads(self.lines.readline() or "{}"))

    def await_the_end(self) -> None:
        """On a thread of its own, since wandb may be stuck when the program dies."""
        self.status = self.hear().get("status", "failed")
        hang_up = select.poll()
        hang_up.register(self.socket, select.POLLHUP)
        hang_up.poll()
        time.sleep(SECONDS_AS_AN_ORPHAN)
        os.killpg(0, signal.SIGKILL)


def import_client() -> Any:
    try:
        import wandb
    except ImportError as error:
        raise RefusalError(
            f"{sys.executable} cannot import wandb ({error}).\nRun `{sys.executable} -m pip "
            "install wandb`, or name another Python in WEFT_PYTHON."
        ) from error
    if wandb.setup().settings.mode in ("offline", "dryrun", "disabled"):
        return wandb
    try:
        if wandb.login(verify=False):
            return wandb
    except wandb.errors.UsageError:
        pass
    raise RefusalError(
        "there is no API key.\nRun `wandb login`, or set WANDB_API_KEY, or WANDB_MODE=offline."
    )


def follow(path: Path, program: Program) -> Iterator[Message]:
    with path.open("rb") as file:
        line, is_complete = b"", False
        while True:
            line += file.readline()
            if line.endswith(b"\n"):
                yield json.loads(line)
                line = b""
            elif is_complete:
                return
            elif not (is_complete := program.status != "running"):
                time.sleep(SECONDS_BETWEEN_LOOKS)


def open_run(wandb: Any, facts: Message, first_update: Message) -> Any:
    # That step's time is this run's alone, and every checkpoint carries it.
    identity = json.dumps([first_update["step_time"], first_update["loss"], facts["origin"]])
    settings = facts["settings"]
    run = wandb.init(
        id=os.environ.get("WANDB_RUN_ID") or hashlib.sha256(identity.encode()).hexdigest()[:16],
        resume="allow",
        name=os.environ.get("WANDB_NAME") or facts["name"],
        project=settings.get("wandb_project") or os.environ.get("WANDB_PROJECT") or "weft",
        entity=settings.get("wandb_entity"),
        dir=os.environ.get("WANDB_DIR") or facts["folder"],
        # The rest would describe this script, and not the job.
        settings=wandb.Settings(
            console="off",
            x_disable_meta=True,
            x_save_requirements=False,
            disable_code=True,
            disable_git=True,
        ),
    )
    run.config.update(settings, allow_val_change=True)
    run.define_metric("*", step_metric="step")
    return run


def as_row(line: Message) -> Message:
    """With the names of report/tracker.h."""
    row = {"step": line["step"]}
    for name, value in line.items():
        if name != "step" and (value is None or type(value) in (int, float)):
            part = "eval" if name.startswith("eval_") else "train"
            row[f"{part}/{name.removeprefix('eval_')}"] = float("nan") if value is None else value
    return row


def wandb_step(line: Message) -> int:
    """W&B takes each step once, and an evaluation comes after that step's training metrics."""
    return 2 * int(line["step"]) + ("step_time" not in line)


def has_earlier_part(run: Any) -> bool:
    """Offline, each launch leaves a part of the run, and `wandb sync` joins them."""
    own = Path(run.dir).parent
    return any(part != own for part in own.parent.glob(f"offline-run-*-{run.id}"))


def warn_if_lost(part: Path, program: Program) -> bool:
    """Where the server refuses the history, wandb says so in its own log alone."""
    log = part / "logs/debug-internal.log"
    if not log.exists() or b"filestream: fatal error" not in log.read_bytes():
        return False
    program.tell(
        "warning",
        f"Weights & Biases has refused the run's history; {log} says why.\n"
        f"`wandb sync {part}` sends it again.",
    )
    return True


def report(wandb: Any, facts: Message, program: Program) -> None:
    lines: Iterator[Message]
    lines, ahead = itertools.tee(follow(Path(facts["folder"], "metrics.jsonl"), program))
    first_update = next((line for line in ahead if "step_time" in line), None)
    del ahead
    if first_update is None:
        return
    text = f"Weights & Biases has not answered for {SECONDS_TO_CONNECT}s. Training does not wait."
    alarm = threading.Timer(SECONDS_TO_CONNECT, program.tell, ("warning", text))
    alarm.start()
    run = open_run(wandb, facts, first_update)
    alarm.cancel()
    if not run.disabled:
        program.tell("info", f"offline, in {Path(run.dir).parent}" if run.offline else run.url)
    if run.offline and has_earlier_part(run):
        lines = itertools.islice(lines, facts["earlier_lines"], None)
    part, known = Path(run.dir).parent, run.step
    checked, is_lost = time.monotonic(), False
    for line in lines:
        if wandb_step(line) >= known:
            run.log(as_row(line), step=wandb_step(line), commit=True)
        if not is_lost and time.monotonic() > checked + SECONDS_BETWEEN_CHECKS:
            checked, is_lost = time.monotonic(), warn_if_lost(part, program)
    run.summary["status"] = program.status
    run.finish(exit_code=int(program.status == "failed"))
    if not is_lost:
        warn_if_lost(part, program)


def main() -> None:
    os.closerange(3, 1024)
    os.nice(10)
    # A scheduler signals every process, and the run's end is yet to be logged then.
    for stop in (signal.SIGTERM, signal.SIGUSR1, signal.SIGINT):
        signal.signal(stop, signal.SIG_IGN)
    for secret in ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"):
        os.environ.pop(secret, None)
    program = Program()
    try:
        wandb = import_client()
        if facts := program.hear():
            threading.Thread(target=program.await_the_end, daemon=True).start()
            report(wandb, facts, program)
        program.tell("done")
    except Exception as error:
        program.tell("error", str(error) or repr(error))


if __name__ == "__main__":
    main()
