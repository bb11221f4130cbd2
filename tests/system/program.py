"""Runs the program as a user would, and reads what it leaves."""

import itertools
import json
import math
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_rows(text):
    return [json.loads(line) for line in text.splitlines()]


def flags(settings):
    return [f"--{key}={value}" for key, value in settings.items()]


def on_mesh(mesh):
    """The settings for a mesh such as "1,2,2,1" or "fsdp=2,ep=2"."""
    return {"mesh": mesh, "nproc": math.prod(map(int, re.findall(r"\d+", mesh)))}


def contents(folder):
    """Every file's bytes, by its path in the folder."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def checkpoint_steps(folder):
    return sorted(int(path.name.split("-")[1]) for path in folder.glob("checkpoint-*"))


def status_of(folder):
    return json.loads((folder / "status.json").read_text())["status"]


@dataclass
class Trained:
    folder: Path
    stderr: str

    @property
    def metrics(self):
        return read_rows((self.folder / "metrics.jsonl").read_text())

    @property
    def weights(self):
        return {path.name: path.read_bytes() for path in self.folder.glob("*model*.safetensors")}

    def series(self, name):
        return [line[name] for line in self.metrics if name in line]


class Weft:
    def __init__(self, program, folder):
        self.program = program
        self.folder = folder
        self.numbers = itertools.count()
        # Tests run side by side, so idle threads must not spin. No test may reach a real Hub.
        self.environment = os.environ | {"OMP_WAIT_POLICY": "passive", "HF_HUB_OFFLINE": "1"}

    def command(self, *arguments, **settings):
        return [str(self.program), *map(str, arguments), *flags(settings)]

    def run(self, *arguments, status=0, timeout=120, **settings):
        result = subprocess.run(
            self.command(*arguments, **settings),
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            encoding="utf-8",
            timeout=timeout,
            check=False,
        )
        assert result.returncode == status, result.stderr
        return result

    def start(self, *arguments, stderr=subprocess.PIPE, **settings):
        command = self.command(*arguments, **settings)
        return subprocess.Popen(
            command, cwd=self.folder, env=self.environment, stderr=stderr, encoding="utf-8"
        )

    def rows(self, rows):
        return write_rows(self.folder / f"rows{next(self.numbers)}.jsonl", rows)

    def train(self, *arguments, **settings):
        """In float32 and in file order, unless the settings say otherwise."""
        folder = self.folder / f"out{next(self.numbers)}"
        settings = {"dtype": "float32", "shuffle": False, "output_dir": folder} | settings
        result = self.run("train", *arguments, **settings)
        return Trained(self.folder / settings["output_dir"], result.stderr)

    def eval(self, **settings):
        return json.loads(self.run("eval", **{"dtype": "float32"} | settings).stdout)

    def samples(self, rows, **settings):
        """The lines of `weft generate` for those rows, in float32."""
        settings = {"dataset": self.rows(rows), "dtype": "float32"} | settings
        lines = self.run("generate", **settings).stdout.split("\n")[:-1]
        return [json.loads(line) for line in lines]

    def examples(self, **settings):
        return read_rows(self.run("data", "--json", **settings).stdout)

    def refusal(self, *arguments, **settings):
        """The one message with which the program turns down wrong input."""
        result = self.run(*arguments, status=2, **settings)
        assert result.stderr.count("error:") == 1, result.stderr
        assert result.stdout == ""
        assert "step 1" not in result.stderr
        return result.stderr[result.stderr.index("error:") :]
