"""Finds the program to check and the card to check it on."""

import importlib.util
import os
import shutil
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MEBIBYTE = 2**20


@dataclass(frozen=True)
class Card:
    name: str
    memory: float
    capability: float
    index: str | None  # as nvidia-smi takes it; None for a simulated card

    def __str__(self) -> str:
        return f"{self.name}, {self.memory / 1e9:.1f} GB, compute capability {self.capability}"

    @property
    def is_simulated(self) -> bool:
        return self.index is None

    def used_bytes(self) -> float | None:
        """By all processes, since a container hides which has how much. None if unknown."""
        if self.index is None:
            return None
        try:
            return float(ask_nvidia_smi(self.index, "memory.used")[0]) * MEBIBYTE
        except (OSError, subprocess.SubprocessError, ValueError):
            return None


@dataclass(frozen=True)
class Machine:
    program: str  # where it came from
    command: list[str]
    environment: dict[str, str]
    card: Card
    compiles_peers: bool
    scratch: Path


def ask_nvidia_smi(index: str, fields: str) -> list[str]:
    command = ["nvidia-smi", "-i", index, f"--query-gpu={fields}", "--format=csv,noheader,nounits"]
    answer = subprocess.run(command, capture_output=True, text=True, timeout=30, check=True)
    return [value.strip() for value in answer.stdout.split(",")]


def first_card() -> Card:
    index = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    if not index:
        sys.exit("error: CUDA_VISIBLE_DEVICES is empty. Unset it, or pass --simulate.")
    try:
        name, memory, capability = ask_nvidia_smi(index, "name,memory.total,compute_cap")
        return Card(name, float(memory) * MEBIBYTE, float(capability), index)
    except (OSError, subprocess.SubprocessError, ValueError) as error:
        sys.exit(
            f"error: nvidia-smi cannot describe GPU {index}: {error}\n"
            "       Check the NVIDIA driver, or pass --simulate."
        )


def unpack(wheel: Path, folder: Path) -> None:
    """Needs no pip. zipfile alone would drop the execute bits."""
    try:
        with zipfile.ZipFile(wheel) as archive:
            for member in archive.infolist():
                path = Path(archive.extract(member, folder))
                if member.external_attr >> 16 & 0o111:
                    path.chmod(0o755)
    except (OSError, zipfile.BadZipFile) as error:
        sys.exit(f"error: cannot unpack {wheel}: {error}\n       {how_to_build()}")


def how_to_build() -> str:
    try:
        release = metadata.version("torch").partition("+")[0]
    except metadata.PackageNotFoundError:
        release = "<the host's release>"
    return f"Build a wheel with `./run wheel dist --torch {release} --minimal`."


def real_program(wheel: Path | None, scratch: Path) -> tuple[str, list[str], dict[str, str]]:
    """Its origin, its command, and the variables that it needs."""
    as_module = [sys.executable, "-m", "weft"]
    built = (ROOT / "dist").glob("weft_trainer-*.whl")
    if wheel := wheel or max(built, key=lambda path: path.stat().st_mtime, default=None):
        unpack(wheel, scratch / "site")
        paths = filter(None, [str(scratch / "site"), os.environ.get("PYTHONPATH")])
        return str(wheel), as_module, {"PYTHONPATH": os.pathsep.join(paths)}
    if (package := importlib.util.find_spec("weft")) and package.origin:
        return str(Path(package.origin).parent), as_module, {}
    if installed := shutil.which("weft"):
        return installed, [str(Path(installed).absolute())], {}
    sys.exit(f"error: dist/ has no wheel, and weft is not installed.\n       {how_to_build()}")


def find_machine(wheel: Path | None, simulates: bool, compiles: bool, scratch: Path) -> Machine:
    # An empty cache makes weft run its start-up self-check.
    environment = os.environ | {"XDG_CACHE_HOME": str(scratch / "cache"), "HF_HUB_OFFLINE": "1"}
    if simulates:
        program = Path(os.environ.get("WEFT_BUILD", ROOT / "build")).absolute() / "weft_simulated"
        if not program.exists():
            sys.exit(f"error: {program} is not built. Run `./run test`, or set WEFT_BUILD.")
        environment.pop("CUDA_VISIBLE_DEVICES", None)
        environment |= {"TMPDIR": str(scratch), "OMP_WAIT_POLICY": "passive"}
        # weft would spend seconds of each start on timing a card whose name it does not know.
        card = Card("Simulated H100", 8e9, 9.0, None)
        environment.setdefault("WEFT_SIMULATED_CARDS", f"1 90 {card.memory} {card.name}")
        return Machine(str(program), [str(program)], environment, card, compiles, scratch)
    origin, command, variables = real_program(wheel, scratch)
    card = first_card()
    # CUDA then numbers the cards as nvidia-smi does.
    variables |= {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": str(card.index)}
    return Machine(origin, command, environment | variables, card, compiles, scratch)
