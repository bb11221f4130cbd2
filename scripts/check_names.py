"""Check that the files of a folder, any of which may share a batch, keep their private names apart.

The compiler sees only today's batches, and takes two functions of one name for overloads.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ANONYMOUS = re.compile(r"^namespace \{$(.*?)^\}  // namespace$", re.MULTILINE | re.DOTALL)
# clang-format starts each declaration, and nothing inside one, in the first column.
DECLARATION = re.compile(
    r"^(?!template|using|namespace|static_assert)(?:\[\[\w+\]\] )?"
    r"(?:(?:struct|class|enum class|enum) (\w+)|\w[^=(\n]*? (\w+)(?:[({;\[]| =))",
    re.MULTILINE,
)


def private_names(text: str) -> set[str]:
    namespace = re.search(r"^namespace ([\w:]+) \{", text, re.MULTILINE)
    return {
        f"{namespace[1] if namespace else ''}::{type_name or other_name}"
        for block in ANONYMOUS.findall(text)
        for type_name, other_name in DECLARATION.findall(block)
    }


def faults(folder: Path) -> Iterator[str]:
    owners: dict[str, Path] = {}
    for file in sorted(folder.rglob("*.cpp")):
        text = file.read_text()
        if "\n#define " in "\n" + text:  # Such a file compiles alone.
            continue
        for name in sorted(private_names(text)):
            if (owner := owners.setdefault(name, file)) != file:
                yield (
                    f"{file.relative_to(ROOT)}: {name} is in {owner.relative_to(ROOT)} too; "
                    "share it or rename it"
                )


if __name__ == "__main__":
    folders = [*sorted((ROOT / "src" / "weft").iterdir()), ROOT / "tests/unit", ROOT / "tests/gpu"]
    sys.exit("\n".join(fault for folder in folders for fault in faults(folder)) or 0)
