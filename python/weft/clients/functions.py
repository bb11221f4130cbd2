"""Finds the user's functions, and runs the async ones."""

import asyncio
import concurrent.futures
import functools
import importlib
import importlib.util
import inspect
import sys
import threading
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

Function = Callable[..., Any]
CALLABLE_PREFIX = "<python>:"


class FunctionError(ValueError):
    """A function cannot be found, or does not have the form that it should."""


def module_in(path: Path) -> ModuleType:
    sys.path.insert(0, str(path.parent))  # As for a script, so it finds its neighbours.
    spec = importlib.util.spec_from_file_location(f"_weft_user_code_{len(sys.modules)}", path)
    assert spec
    assert spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class Functions:
    """`given` has the functions that were passed as objects, by their spec."""

    def __init__(self, given: Mapping[str, Function]) -> None:
        self.given = given
        self.current = ""  # what runs, for an error's message
        self.read_file = functools.cache(module_in)
        self.loop: asyncio.AbstractEventLoop | None = None

    def find(self, spec: str, setting: str) -> Function:
        if spec in self.given:
            return self.given[spec]
        if spec.startswith(CALLABLE_PREFIX):
            raise FunctionError(
                f"{setting} has {spec}, which stands for a function that was passed in Python.\n"
                f"Pass {setting} again, as a function or as FILE.py:function."
            )
        place, _, name = spec.rpartition(":" if ":" in spec else ".")
        if not place or name == "py":
            raise FunctionError(
                f"{setting} has {spec}; expected FILE.py:function or package.module.function."
            )
        module = self.find_module(place, spec, setting)
        function = getattr(module, name, None)
        if not callable(function):
            own = [key for key, value in vars(module).items() if inspect.isfunction(value)]
            raise FunctionError(
                f"{place} has no function {name}. It has: {', '.join(own) or 'none'}."
            )
        return function  # type: ignore[no-any-return]

    def find_module(self, place: str, spec: str, setting: str) -> ModuleType:
        if place.endswith(".py"):
            path = Path(place).expanduser()
            if not path.is_file():
                raise FunctionError(f"{setting} names {path}, which is not a file.")
            return self.read_file(path.resolve())
        try:
            return importlib.import_module(place)
        except ModuleNotFoundError as error:
            if not f"{place}.".startswith(f"{error.name}."):
                raise
            raise FunctionError(
                f"{setting} has {spec}, and {sys.executable} has no module {error.name}.\n"
                "Give the function as FILE.py:function, or name another Python in WEFT_PYTHON."
            ) from None

    def start(self, work: Awaitable[Any]) -> concurrent.futures.Future[Any]:
        """On one loop for all calls, in a thread of its own, since a notebook's is busy."""

        async def wait() -> Any:
            return await work

        if self.loop is None:
            self.loop = asyncio.new_event_loop()
            threading.Thread(target=self.loop.run_forever, daemon=True).start()
        return asyncio.run_coroutine_threadsafe(wait(), self.loop)

    def close(self) -> None:
        if self.loop is not None:
            self.loop.call_soon_threadsafe(self.loop.stop)
