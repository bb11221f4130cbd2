"""A process that the check has started. Whatever it does, it can be ended and its output kept."""

import contextlib
import os
import shlex
import signal
import subprocess
import time
from pathlib import Path

MOST_LOGGED_CHARACTERS = 50_000


class Child:
    """It runs in `folder`, and prints to files there, since a pipe could fill up."""

    def __init__(self, command: list[str], folder: Path, environment: dict[str, str]) -> None:
        self.command, self.folder = command, folder
        self.start = time.monotonic()
        self.seconds: float | None = None
        with (folder / "stdout").open("w") as stdout, (folder / "stderr").open("w") as stderr:
            self.process = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )

    @property
    def stdout(self) -> str:
        return (self.folder / "stdout").read_text("utf-8", "replace")

    @property
    def stderr(self) -> str:
        return (self.folder / "stderr").read_text("utf-8", "replace")

    def is_running(self) -> bool:
        return self.process.poll() is None

    def kill(self) -> None:
        """With its own children, such as the compiler's workers."""
        if self.seconds is not None:
            return
        self.seconds = time.monotonic() - self.start
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        # A process that is stuck in the driver does not die.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(5)

    def ending(self) -> str:
        status = self.process.returncode
        if status is None:
            return "still running"
        return f"exit status {status}" if status >= 0 else f"signal {signal.strsignal(-status)!r}"

    def last_words(self) -> str:
        """weft's error if it gave one, and otherwise the last lines of stderr."""
        lines = self.stderr.splitlines()
        errors = [index for index, line in enumerate(lines) if line.startswith("error:")]
        return "\n".join(line[:300] for line in (lines[errors[0] :][:6] if errors else lines[-6:]))

    def transcript(self) -> str:
        parts = [f"$ {shlex.join(self.command)}", self.stderr, self.stdout]
        parts = [part[-MOST_LOGGED_CHARACTERS:].rstrip() for part in parts if part]
        return "\n".join([*parts, f"[{self.ending()}, after {self.seconds or 0:.1f} s]\n"])
