"""Answers the program's requests for reward functions and tools."""

import concurrent.futures
import json
import os
import select
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .functions import Function, FunctionError, Functions
from .rewards import Rewards
from .tools import Tools

REQUESTS = {"load_rewards", "score", "load_tools", "call_tools"}


class UserCode:
    def __init__(self, given: Mapping[str, Function]) -> None:
        self.functions = Functions(given)
        self.rewards = Rewards(self.functions, [])
        self.tools = Tools(self.functions, [])

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        if "score" in request:
            return {"rewards": self.rewards.score(request["score"])}
        if "call_tools" in request:
            turns = request["call_tools"]
            return {"results": self.tools.exchange(turns, request["timeout"], request["wait"])}
        if "load_tools" in request:
            self.tools = Tools(self.functions, request["load_tools"])
            return {"schemas": self.tools.schemas}
        self.rewards = Rewards(self.functions, request["load_rewards"])
        return {}

    def explain(self, error: BaseException) -> str:
        if isinstance(error, FunctionError):
            return str(error)
        report = traceback.TracebackException.from_exception(error)
        folders = [str(Path(file).parent) for file in (__file__, concurrent.futures.__file__)]
        hidden = ("<frozen ", *folders)
        report.stack[:] = [each for each in report.stack if not each.filename.startswith(hidden)]
        return f"{self.functions.current} failed.\n{''.join(report.format()).rstrip()}"


def end_with(program: socket.socket) -> None:
    hang_up = select.poll()
    hang_up.register(program, select.POLLHUP)
    hang_up.poll()
    os.killpg(0, signal.SIGKILL)


def serve() -> None:
    os.closerange(3, 1024)
    sys.path[0] = str(Path.cwd())
    sys.stdout = sys.stderr
    # A function, or a program that it starts, must not read the requests.
    program = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=end_with, args=(program,), daemon=True).start()
    code = UserCode({})
    for request in program.makefile("rb"):
        try:
            answer = code.answer(json.loads(request))
        except (Exception, SystemExit) as error:
            answer = {"error": code.explain(error).encode(errors="replace").decode()}
        program.sendall(json.dumps(answer).encode() + b"\n")
