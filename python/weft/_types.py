"""What the settings' types are made of."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol

Text = str | os.PathLike[str]


class Table(Protocol):
    """Such as a datasets.Dataset or a DataFrame."""

    def to_dict(self, *arguments: Any, **options: Any) -> Any: ...


Rows = Table | Iterable[Mapping[str, Any]]
Data = Text | Rows | Sequence[Text | Rows]

Chat = Sequence[Mapping[str, Any]]
Prompts = str | Chat | Iterable[str | Chat]
Functions = Text | Callable[..., Any] | Sequence[Text | Callable[..., Any]]
