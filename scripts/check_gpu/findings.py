"""What the cases find, and the three files that record it."""

import json
import textwrap
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

Status = Literal["ok", "FAILED", "skipped", "CUT OFF", "NOT RUN"]
HARMLESS = ("ok", "skipped")


@dataclass(frozen=True)
class Finding:
    """`text` is for the terminal, and `figures` go to report.json."""

    status: Status
    text: str
    figures: dict[str, Any] = field(default_factory=dict)


class CaseEnded(Exception):
    """Ends a case early."""

    def __init__(self, status: Status, text: str) -> None:
        super().__init__(text)
        self.finding = Finding(status, text)


class Report:
    """Writes everything at once, so that a check that is killed leaves what it had."""

    def __init__(self, folder: Path, start: float) -> None:
        self.folder, self.start = folder, start
        self.lock = threading.RLock()
        self.contents: dict[str, Any] = {"passed": False}
        self.stages: dict[str, dict[str, dict[str, Any]]] = {}
        folder.mkdir(parents=True, exist_ok=True)
        for name in ("summary.txt", "log.txt"):
            (folder / name).write_text("")

    def say(self, text: str) -> None:
        with self.lock:
            print(text, flush=True)
            self._append("summary.txt", text)

    def announce(self, text: str) -> None:
        self.say(f"[{time.monotonic() - self.start:3.0f} s] {text}")

    def log(self, text: str) -> None:
        self._append("log.txt", text)

    def describe(self, facts: dict[str, str]) -> None:
        self.contents |= facts
        for name, fact in facts.items():
            self.say(f"{name}: {fact}")
        self._save()

    def add(self, stage: str, case: str, finding: Finding, seconds: float) -> None:
        """Only a case's first finding counts: one that was given up may still end later."""
        with self.lock:
            cases = self.stages.setdefault(stage, {})
            if case in cases:
                return
            cases[case] = vars(finding) | {"seconds": round(seconds, 1)}
            first, _, rest = finding.text.partition("\n")
            self.say(f"  {finding.status:8}{case:30} {first}".rstrip())
            if rest:
                self.say(textwrap.indent(rest.rstrip(), " " * 4))
            self._save()

    def conclude(self) -> bool:
        """Prints a line for each stage. Returns whether the check has passed."""
        with self.lock:
            passed = True
            self.say("")
            for stage, cases in self.stages.items():
                counts = Counter(case["status"] for case in cases.values())
                passed &= all(status in HARMLESS for status in counts)
                text = ", ".join(f"{count} {status}" for status, count in counts.items())
                failed = [name for name, case in cases.items() if case["status"] == "FAILED"]
                self.say(f"{stage:9}{text}" + (f" ({'; '.join(failed)})" if failed else ""))
            self.contents |= {"passed": passed, "seconds": round(time.monotonic() - self.start)}
            self._save()
            self.announce(f"{'passed' if passed else 'FAILED'}; the results are in {self.folder}")
            return passed

    def _append(self, name: str, text: str) -> None:
        with self.lock, (self.folder / name).open("a", encoding="utf-8") as file:
            file.write(text + "\n")

    def _save(self) -> None:
        draft = self.folder / "report.json.part"
        draft.write_text(json.dumps(self.contents | {"stages": self.stages}, indent=1) + "\n")
        draft.replace(self.folder / "report.json")
