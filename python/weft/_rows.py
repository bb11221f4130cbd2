"""Hands data that is in memory to the program, as files of JSON Lines."""

import contextlib
import datetime
import decimal
import fcntl
import hashlib
import json
import math
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from weft._errors import InputError

ROWS_AT_ONCE = 1000
MOST_CHARACTERS_PER_TOKEN = 8


class NamedRows(list[dict[str, Any]]):
    """Rows that messages call by the keyword that they came from."""

    label = "prompt"


def is_text(value: Any) -> bool:
    return isinstance(value, (str, os.PathLike))


def is_stream(data: Any) -> bool:
    """Whether it is a datasets.IterableDataset."""
    return type(data).__module__.startswith("datasets.") and not hasattr(data, "__len__")


def first_rows(rows: Iterable[Any], count: int, tokens: int) -> Iterator[Any]:
    """At least that many rows and tokens, with spare ones for rows that training drops."""
    size = 0
    for number, row in enumerate(rows, 1):
        yield row
        size += len(str(row)) if tokens else 0
        if number >= 1.25 * count + 16 and size >= MOST_CHARACTERS_PER_TOKEN * tokens:
            return


def as_sources(key: str, data: Any, store: Callable[[str, Iterable[Any]], Path]) -> Any:
    """Paths and Hub ids in the place of `data`. `store` takes a name for rows, and the rows."""
    if data is None or isinstance(data, str):
        return data
    is_mix = isinstance(data, (list, tuple)) and data and not isinstance(data[0], Mapping)
    sources = []
    for index, part in enumerate(data if is_mix else [data]):
        if not is_text(part):
            label = f"{key}[{index}]" if is_mix else key
            part = store(label, rows_of(label, part))
        sources.append(part)
    return sources


def rows_of(label: str, data: Any) -> Iterable[Any]:
    library = type(data).__module__.partition(".")[0]
    if isinstance(data, Mapping):
        remedy = "datasets.Dataset.from_dict(…) of it"
        if library == "datasets":
            remedy = f"one split, such as [{next(iter(data), 'train')!r}]"
        raise InputError(f"{label} is a {type(data).__name__}; expected rows. Pass {remedy}.")
    if is_stream(data):
        return data  # type: ignore[no-any-return]
    if library == "datasets" and data.format["type"] != "custom":
        return data.with_format(None, columns=data.format["columns"])  # type: ignore[no-any-return]
    if hasattr(data, "iloc") and hasattr(data, "columns"):
        starts = range(0, len(data), ROWS_AT_ONCE)
        return (
            row for at in starts for row in data.iloc[at : at + ROWS_AT_ONCE].to_dict("records")
        )
    if not isinstance(data, Iterable):
        raise InputError(
            f"{label} is a {type(data).__name__}; expected a path, a Hub id, a datasets.Dataset, "
            "a DataFrame or a list of dicts."
        )
    return data


def plain(value: Any) -> Any:
    """As JSON can hold it. A table's gaps, which are NaN, NA or NaT, become null."""
    if isinstance(value, (str, int)) or value is None:
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if isinstance(value, Mapping):
        return {str(name): plain(item) for name, item in value.items()}
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, (datetime.date, datetime.time, datetime.timedelta, decimal.Decimal)):
        return str(value)
    # Such as an image, which is harmless in an unused column, and an error in any other.
    return {"python": type(value).__name__}


def hold(path: Path, held: contextlib.ExitStack) -> bool:
    """Keeps other runs from removing the file while `held` is open. False if it cannot be read."""
    try:
        file = held.enter_context(path.open("rb"))
    except OSError:
        return False
    with contextlib.suppress(OSError):  # Where there are no locks, nothing is removed.
        fcntl.flock(file, fcntl.LOCK_SH)
    with contextlib.suppress(OSError):
        os.fchmod(file.fileno(), 0o600)
    return os.fstat(file.fileno()).st_nlink > 0


def write_rows(label: str, rows: Iterable[Any], folder: Path, held: contextlib.ExitStack) -> Path:
    """The file's name is a hash of its rows, so the same call finds its tokens and its run."""
    folder.mkdir(parents=True, exist_ok=True)
    digest, count = hashlib.sha256(), 0
    descriptor, name = tempfile.mkstemp(dir=folder, prefix=".rows-", suffix=".tmp")
    staged = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            for count, row in enumerate(rows, 1):
                if not isinstance(row, Mapping):
                    raise InputError(
                        f"{label}, row {count}: it is a {type(row).__name__}; expected a dict, "
                        'such as {"text": …}.'
                    )
                text = json.dumps(plain(row), ensure_ascii=False)
                # Half of a surrogate pair becomes an escape, which the program then names.
                line = f"{text}\n".encode(errors="backslashreplace")
                digest.update(line)
                file.write(line)
            file.flush()
            os.fsync(file.fileno())
        if count == 0:
            raise InputError(f"{label} has no rows.")
        path = folder / f"rows-{digest.hexdigest()[:16]}.jsonl"
        if not hold(path, held):
            hold(staged, held)
            staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)
    return path
