"""Runs a model's tool calls side by side. Only the named functions run, with JSON arguments."""

import asyncio
import concurrent.futures
import contextlib
import inspect
import threading
from typing import Any

from .functions import Function, FunctionError, Functions
from .tool_schema import tool_schema


async def in_own_thread(function: Function, arguments: dict[str, Any]) -> Any:
    """Unlike a pool's thread, one that hangs takes no other call's place, and cannot delay exit."""
    result: concurrent.futures.Future[Any] = concurrent.futures.Future()

    def run() -> None:
        with contextlib.suppress(concurrent.futures.InvalidStateError):  # It has timed out.
            try:
                result.set_result(function(**arguments))
            except Exception as error:
                result.set_exception(error)
            except SystemExit:
                result.set_exception(RuntimeError("the tool has exited."))

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(result)


class Tools:
    def __init__(self, functions: Functions, specs: list[str]) -> None:
        self.functions = functions
        self.by_name: dict[str, Function] = {}
        self.schemas = []
        self.running: set[concurrent.futures.Future[Any]] = set()
        for spec in specs:
            functions.current = f"the tool {spec}"
            function = functions.find(spec, "tools")
            self.schemas.append(tool_schema(function))
            if function.__name__ in self.by_name:
                raise FunctionError(f"two tools are named {function.__name__}. Rename one.")
            self.by_name[function.__name__] = function

    def exchange(self, turns: list[dict[str, Any]], timeout: float, wait: float) -> list[Any]:
        """Starts the turns' calls, and returns the turns that have ended."""
        self.running |= {self.functions.start(self.run_turn(turn, timeout)) for turn in turns}
        done, self.running = concurrent.futures.wait(
            self.running, wait, concurrent.futures.FIRST_COMPLETED
        )
        return [each.result() for each in done]

    async def run_turn(self, turn: dict[str, Any], timeout: float) -> dict[str, Any]:
        messages, failures = [], 0
        for call in turn["calls"]:  # In order, since one may depend on another.
            try:
                content = str(await asyncio.wait_for(self.call(call), timeout))
            except Exception as error:
                is_late = isinstance(error, asyncio.TimeoutError) and not error.args
                content = str({"error": "The tool timed out." if is_late else str(error)})
                failures += 1
            content = content.encode(errors="replace").decode()
            messages.append({"role": "tool", "name": call["name"], "content": content})
        return {"id": turn["id"], "messages": messages, "failures": failures}

    async def call(self, call: dict[str, Any]) -> Any:
        if call["name"] not in self.by_name:
            raise ValueError(f"Tool {call['name']} not found.")
        result = await in_own_thread(self.by_name[call["name"]], call["arguments"])
        return await result if inspect.isawaitable(result) else result
