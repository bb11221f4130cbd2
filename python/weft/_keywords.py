"""Rewrites the flags in the program's messages as keyword arguments."""

import functools
import re
from typing import Any, get_args

from weft import _settings

# Quoted text is the user's, and a command in backticks is for a shell.
FLAG = re.compile(
    r"""(?P<kept>"[^"\n]*"|`[^`\n]*`)
    |(?<![\w-])--(?P<key>[a-z][a-z0-9_]*)(?![\w-])(?:\ (?P<value>'[^'\n]*'|[^\s`]*[^\s.,;:`]))?""",
    re.VERBOSE,
)
LOOKS_LIKE_A_VALUE = re.compile(r"'.*'|[A-Z_]{2,}\S*|-?\d\S*|\S*[=/,]\S*|\w+\.\w+")
OTHER_VALUES = ("true", "false", "auto", "never", "chatml")


@functools.cache
def _types() -> dict[str, Any]:
    classes = [value for name, value in vars(_settings).items() if name.endswith("Settings")]
    return {key: hint.__origin__ for each in classes for key, hint in each.__annotations__.items()}


def _as_keyword(match: re.Match[str]) -> str:
    key, value = match["key"], match["value"]
    if match["kept"] or not key:
        return match[0]
    after = f" {value}" if value else ""
    if key == "help":
        return f"help() of this function{after}"
    options = get_args(_types().get(key))
    choices = [choice for option in options for choice in get_args(option)]
    if value in ("true", "false"):
        return f"{key}={value.title()}"
    if bool in options and str not in options:
        return f"{key}=True{after}"
    if not value or not (
        value in choices or value in OTHER_VALUES or LOOKS_LIKE_A_VALUE.fullmatch(value)
    ):
        return key + after
    is_bare = re.fullmatch(r"-?[\d.]+(e-?\d+)?|[A-Z_]+", value)
    return f"{key}={value}" if is_bare else f'{key}="{value.strip(chr(39))}"'


def with_keywords(message: str) -> str:
    return FLAG.sub(_as_keyword, message)
