"""The program on XLA's CPU plugin, and what can be seen of that from outside."""

import math
import re
from pathlib import Path

from program import Weft, read_rows

DEVICES = 8
MESHES = ["1,8,1,1", "2,2,2,1", "1,2,2,2"]
BYTES = {"f32": 4, "bf16": 2, "s32": 4, "s64": 8, "pred": 1}


class StandIn(Weft):
    """spy/sitecustomize.py watches from inside its Python."""

    def __init__(self, weft, dumps=False, **variables):
        super().__init__(weft.program, weft.folder)
        self.numbers = weft.numbers
        self.notes = weft.folder / f"spy{next(self.numbers)}.jsonl"
        self.dumps = self.notes.with_suffix("")
        # Only LLVM's share of the work is left out, which is most of a small model's time.
        flags = "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes"
        self.environment = weft.environment | {
            "PJRT_DEVICE": "CPU",
            "CPU_NUM_DEVICES": str(DEVICES),
            "XLA_FLAGS": flags + (f" --xla_dump_to={self.dumps}" if dumps else ""),
            "PYTHONPATH": str(Path(__file__).with_name("spy")),
            "SPY_NOTES": str(self.notes),
        }
        self.environment |= variables

    def run(self, *arguments, **settings):
        return super().run(*arguments, **{"timeout": 300, "device": "tpu"} | settings)

    def seen(self):
        """A note for each time that it started on what it had traced."""
        return read_rows(self.notes.read_text())

    def programs(self):
        """Each as one device runs it, in the order of their compiling."""
        return [path.read_text() for path in sorted(self.dumps.glob("*after_optimizations.txt"))]


def bytes_in(shapes):
    return sum(
        BYTES[kind] * math.prod(int(size) for size in sizes.split(",") if size)
        for kind, sizes in re.findall(r"(\w+)\[([\d,]*)\]", shapes)
    )


def argument_bytes(program):
    return bytes_in(re.search(r"entry_computation_layout=\{\((.*?)\)->", program)[1])


def reused_bytes(program):
    """Of the arguments whose memory a result takes over."""
    arguments = re.search(r"entry_computation_layout=\{\((.*?)\)->", program)[1]
    shapes = re.findall(r"\w+\[[\d,]*\]", arguments)
    reused = re.findall(r"\((\d+), \{\}, m\w+-alias\)", program.partition("\n")[0])
    return sum(bytes_in(shapes[int(number)]) for number in reused)
