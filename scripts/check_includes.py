"""Check that each folder of src/weft includes only from the folders above it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Each of these costs ten seconds of compile time in every file that includes it.
UMBRELLAS = {"ATen/ATen.h", "ATen/Functions.h", "torch/torch.h", "torch/all.h", "torch/types.h"}
# These folders must build on a host that has nothing but PyTorch, except for kernels/cpu.
CORE = {"base", "kernels", "mesh", "launch", "model", "optim", "passes", "objective", "generate"}
OTHER_LIBRARIES = ("hwy/", "oneapi/", "curl/", "openssl/", "yaml.h", "simdjson", "onig", "utf8")


def folder_order(root: Path) -> list[str]:
    return re.findall(r"^weft_folder\((\w+)", (root / "CMakeLists.txt").read_text(), re.MULTILINE)


def fault(file: Path, header: str, order: list[str]) -> str | None:
    """Why `file`, a path under src/weft, may not include `header`."""
    folder = file.parts[0]
    if folder not in order:
        return f"{folder}/ is not listed in CMakeLists.txt"
    if header in UMBRELLAS:
        return "include ATen/ops/<op>.h instead"
    if ".." in header:
        return "name the header from src/"
    if file.suffix == ".h" and header.startswith("torch/csrc/"):
        return "autograd and c10d headers belong in .cpp files"
    if header.startswith("weft/") and header.split("/")[1] not in order[: order.index(folder) + 1]:
        return f"{folder}/ may include only from the folders above it"
    if folder in CORE and "cpu" not in file.parts and header.startswith(OTHER_LIBRARIES):
        return f"{folder}/ may need only libtorch and header-only libraries"
    return None


def faults(root: Path) -> Iterator[str]:
    order = folder_order(root)
    sources = root / "src" / "weft"
    for file in sorted([*sources.rglob("*.h"), *sources.rglob("*.cpp"), *sources.rglob("*.cu")]):
        for number, line in enumerate(file.read_text().splitlines(), 1):
            include = re.match(r'\s*#\s*include\s*["<](.+?)[">]', line)
            if include and (reason := fault(file.relative_to(sources), include[1], order)):
                yield f"{file.relative_to(root)}:{number}: {include[1]}: {reason}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT)) or 0)
