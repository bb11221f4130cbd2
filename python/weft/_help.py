"""Gives a function the help and the signature of its settings, for help() and for completion."""

import inspect
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


class _Default:
    def __repr__(self) -> str:
        return "..."


def takes(settings: Any) -> Callable[[Function], Function]:
    def describe(function: Any) -> Any:
        *own, rest = inspect.signature(function).parameters.values()
        known = {parameter.name for parameter in own}
        fields = {key: hint for key, hint in settings.__annotations__.items() if key not in known}
        named = [
            inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=_Default())
            for key in sorted(fields)
        ]
        # The rest takes other tools' names for the settings.
        parameters = [*own, *named, rest.replace(annotation=inspect.Parameter.empty)]
        function.__signature__ = inspect.signature(function).replace(parameters=parameters)
        lines = [
            textwrap.fill(f"{key}: {hint.__metadata__[0]}", 96, subsequent_indent="    ")
            for key, hint in sorted(fields.items())
        ]
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Settings:", *lines])
        return function

    return describe
