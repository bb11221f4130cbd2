"""Runs one command of the program, and follows it to its end."""

import contextlib
import functools
import json
import os
import re
import selectors
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from weft._errors import Error, InputError, Interrupt, StoppedError
from weft._keywords import with_keywords
from weft._program import find_program, program_environment
from weft._rows import NamedRows, as_sources, first_rows, is_stream, is_text, write_rows
from weft._trl import formatted_rows, settings_of_args, settings_of_peft_config
from weft._types import Text
from weft.clients.functions import CALLABLE_PREFIX, Function, FunctionError
from weft.clients.user_code import REQUESTS, UserCode

DATA_KEYS = ("dataset", "dataset_name", "train_dataset", "eval_dataset")
WRONG_INPUT, STOPPED = 2, 75


class Listener:
    """Hears what the program says while it runs."""

    failure: BaseException | None = None
    is_in_callback = False

    def show(self, line: str) -> None:
        print(line, file=sys.stderr, flush=True)

    def hear(self, event: dict[str, Any]) -> bool:
        """The program waits for this. False stops the run."""
        return True


class Quiet(Listener):
    def show(self, line: str) -> None:
        pass


def spelt(key: str, value: Any) -> Any:
    """As a YAML file has it for the program: text, lists and mappings of text, or null."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if value is None:
        return None
    if is_text(value):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {str(name): spelt(key, item) for name, item in value.items()}
    if isinstance(value, (list, tuple, set, frozenset)):
        items = value if isinstance(value, (list, tuple)) else sorted(value)
        return [spelt(key, item) for item in items]
    if isinstance(value, (int, float)):
        return str(value).lower()
    if type(value).__module__ == "torch":
        return str(value)
    remedy = ""
    if hasattr(value, "name_or_path"):
        remedy = "\nweft loads it itself. Pass its Hub id, or a folder from save_pretrained."
    raise InputError(
        f"{key} is a {type(value).__name__}; expected text, a number, a path or a list.{remedy}"
    )


def name_functions(funcs: Any, given: dict[str, Function]) -> Any:
    """Replaces each callable by a name, under which `given` gets it."""
    if funcs is None or is_text(funcs):
        return funcs
    specs = []
    for function in funcs if isinstance(funcs, (list, tuple)) else [funcs]:
        if not callable(function):
            specs.append(function)
            continue
        inner = getattr(function, "func", function)  # of a functools.partial
        name = re.sub(r"\W", "", getattr(inner, "__name__", type(inner).__name__))
        spec = CALLABLE_PREFIX + name
        while spec in given:
            spec += "_"
        given[spec] = function
        specs.append(spec)
    return specs


def rows_folder(file: Text | None, settings: Mapping[str, Any]) -> Path:
    """As the program's LocalCache has it."""
    cache_dir = settings.get("cache_dir")
    if "cache_dir" not in settings and file is not None:
        # A file that cannot be read is reported here, before any rows are written.
        cache_dir = ask("--cache-dir-of", file)
    if cache_dir:
        return Path(cache_dir).expanduser().absolute() / "rows"
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "weft/rows"


def with_config_objects(settings: Mapping[str, Any]) -> dict[str, Any]:
    """`args` and `peft_config` become mappings, which the program reads as it reads a file."""
    plain = dict(settings)
    for key, convert in (("args", settings_of_args), ("peft_config", settings_of_peft_config)):
        if (config := plain.pop(key, None)) is not None:
            plain[key] = convert(config)
    return plain


def size_of_run(file: Text | None, settings: Mapping[str, Any]) -> tuple[int, int]:
    """The rows that training takes, and with packing their tokens."""
    asked = {key: value for key, value in settings.items() if key not in DATA_KEYS}
    asking = Call(Quiet())
    asking.run("train", file, {**asked, "print_config": True})
    lines = re.findall(r"(?m)^(\w+): (\d+|true)$", asking.output.decode(errors="replace"))
    job = {key: json.loads(value) for key, value in lines}
    if "max_steps" not in job:
        raise InputError(
            "the data is a stream, which may never end. Pass max_steps, or list(stream.take(N))."
        )
    batch = job.get("total_batch_size", 8)
    if "per_device_train_batch_size" in job:
        gpus = len(list(Path("/dev").glob("nvidia[0-9]*")))
        ranks = job.get("nproc", max(1, gpus)) * job.get("num_processes", 1)
        batch = job["per_device_train_batch_size"] * ranks
    rows = job["max_steps"] * batch * job.get("gradient_accumulation_steps", 1)
    return rows, rows * job.get("max_length", 2048) if job.get("packing") else 0


class Call:
    def __init__(self, listener: Listener) -> None:
        self.listener = listener
        self.labels: dict[str, str] = {}
        self.output = bytearray()
        self.error: list[str] = []
        self.last_line = ""
        self.was_interrupted = False
        self.functions: dict[str, Function] = {}
        self.user_code = UserCode(self.functions)
        self.function_failure: BaseException | None = None

    def run(self, command: str, file: Text | None, settings: Mapping[str, Any]) -> None:
        given = settings
        settings = with_config_objects(settings)
        formatting_func = settings.pop("formatting_func", None)
        folder = functools.cache(lambda: rows_folder(file, settings))
        for key in settings.keys() & {"reward_funcs", "tools"}:
            settings[key] = name_functions(settings[key], self.functions)
        with contextlib.ExitStack() as held:
            held.callback(self.user_code.functions.close)

            def store(label: str, rows: Iterable[Any]) -> Path:
                label = rows.label if isinstance(rows, NamedRows) else label
                is_endless = is_stream(rows)
                if is_endless and (command != "train" or label.startswith("eval_")):
                    raise InputError(
                        f"{label} is a stream, which may never end. Pass list(stream.take(N))."
                    )
                if formatting_func is not None:
                    rows = formatted_rows(label, rows, formatting_func)
                if is_endless:
                    rows = first_rows(rows, *size_of_run(file, given))
                    keywords.setdefault("dataset_streaming", "true")
                path = write_rows(label, rows, folder(), held)
                self.labels[str(path)] = label
                return path

            keywords: dict[str, Any] = {}
            for key, value in settings.items():
                sources = as_sources(key, value, store) if key in DATA_KEYS else value
                keywords[key] = spelt(key, sources)
            if formatting_func is not None and "print_config" not in settings:
                self.check_all_is_formatted(keywords)
            # Not on the command line, which all users can read, and which would split at commas.
            passed = held.enter_context(tempfile.NamedTemporaryFile("w", suffix=".json"))
            json.dump(keywords, passed)
            passed.flush()
            named = [] if file is None else ["--config", os.fspath(file)]
            self.launch([command, *named, f"--python-keywords={passed.name}"])

    def check_all_is_formatted(self, keywords: Mapping[str, Any]) -> None:
        sources = [keywords[key] for key in DATA_KEYS if keywords.get(key) is not None]
        if not sources or any(
            isinstance(each, str) or not self.labels.keys() >= set(each) for each in sources
        ):
            raise InputError(
                "formatting_func works on rows in memory, and the data is named by a path or a "
                "Hub id.\nPass datasets.load_dataset(…) of it."
            )

    def launch(self, arguments: list[str]) -> None:
        ours, theirs = socket.socketpair()
        with (
            ours,
            theirs,
            subprocess.Popen(
                [find_program(), *arguments],
                env=program_environment() | {"WEFT_CALLER": str(theirs.fileno())},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # So an interrupt reaches it once, and from here.
            ) as process,
        ):
            theirs.close()
            with self.passing_on_interrupts(process), ours:
                assert process.stdout
                assert process.stderr
                self.follow(process.stdout, process.stderr, ours)
        self.raise_for(process.returncode)

    @contextlib.contextmanager
    def passing_on_interrupts(self, process: subprocess.Popen[bytes]) -> Iterator[None]:
        def pass_on(*_: Any) -> None:
            self.was_interrupted = True
            process.send_signal(signal.SIGINT)
            if self.listener.is_in_callback:  # The program waits for it, and it may be stuck.
                self.listener.is_in_callback = False
                raise KeyboardInterrupt

        usual = signal.getsignal(signal.SIGINT)
        if threading.current_thread() is not threading.main_thread() or not callable(usual):
            yield
            return
        signal.signal(signal.SIGINT, pass_on)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, usual)

    def follow(self, output: IO[bytes], log: IO[bytes], events: socket.socket) -> None:
        unfinished = {log.fileno(): b"", events.fileno(): b""}
        with selectors.DefaultSelector() as selector:
            for stream in (output, log, events):
                selector.register(stream, selectors.EVENT_READ)
            while selector.get_map():
                # In that order, so that what was said before an event is shown before it.
                ready = [key.fd for key, _ in selector.select()]
                for number in sorted(ready, key=lambda each: each == events.fileno()):
                    chunk = b""
                    with contextlib.suppress(ConnectionError):
                        chunk = os.read(number, 1 << 16)
                    if not chunk:
                        selector.unregister(number)
                    elif number == output.fileno():
                        self.output += chunk
                    else:
                        *lines, unfinished[number] = (unfinished[number] + chunk).split(b"\n")
                        for line in lines:
                            self.note(line) if number == log.fileno() else self.answer(line, events)

    def answer(self, line: bytes, events: socket.socket) -> None:
        event = json.loads(line)
        if "caption" in event:
            event["caption"] = self.with_labels(event["caption"])
        if event.keys() & REQUESTS:
            reply = self.call_user_code(event)
        else:
            reply = {"stop": not self.listener.hear(event)}
            if self.listener.failure is not None:
                reply["error"] = "a callback has failed."
        with contextlib.suppress(ConnectionError):
            events.sendall(json.dumps(reply).encode() + b"\n", socket.MSG_NOSIGNAL)

    def call_user_code(self, request: dict[str, Any]) -> dict[str, Any]:
        """A function's exception is raised again once the run has been saved."""
        try:
            try:
                self.listener.is_in_callback = True
                return self.user_code.answer(request)
            finally:
                self.listener.is_in_callback = False
        except FunctionError as error:
            return {"error": str(error)}
        except BaseException as error:
            self.function_failure = error
            return {"error": f"{self.user_code.functions.current} failed."}

    def with_labels(self, text: str) -> str:
        """Rows from memory are named by their keyword, and not by their file in the cache."""
        for path, label in self.labels.items():
            text = re.sub(rf"{re.escape(path)}, line\b", f"{label}, row", text).replace(path, label)
        return text

    def note(self, printed: bytes) -> None:
        line = with_keywords(self.with_labels(printed.decode(errors="replace")))
        if line.startswith("error: ") or (self.error and line.startswith(" ")):
            self.error.append(line.replace("error: ", " " * 7, 1))
        elif line:
            self.last_line = line
            self.listener.show(line)

    def raise_for(self, status: int) -> None:
        message = textwrap.dedent("\n".join(self.error))
        # A failure to save matters more than the interrupt that asked for it.
        if self.was_interrupted and status not in (1, WRONG_INPUT):
            raise Interrupt(message or (self.last_line if status == STOPPED else ""))
        if self.function_failure is not None:
            self.listener.show(message)
            raise self.function_failure
        if status == STOPPED:
            raise StoppedError(self.last_line)
        if status == WRONG_INPUT:
            raise InputError(message)
        if status < 0:
            advice = " If memory ran out, pass a lower memory_limit." * (status == -signal.SIGKILL)
            raise Error(
                f"weft was ended by signal {-status} ({signal.strsignal(-status)}).{advice}"
            )
        if status != 0:
            raise Error(message or f"weft ended with status {status}: {self.last_line}")


def ask(*arguments: Text) -> str:
    """The standard output of a command that takes no settings."""
    asking = Call(Listener())
    asking.launch([os.fspath(each) for each in arguments])
    return os.fsdecode(bytes(asking.output))


def call(
    command: str,
    file: Text | None,
    settings: Mapping[str, Any],
    listener: Listener | None = None,
    prints: bool = False,
) -> str:
    """Returns the standard output. `prints` shows it too, even after a failure."""
    running = Call(listener or Listener())
    try:
        running.run(command, file, settings)
    finally:
        output = running.output.decode(errors="replace")
        if prints:
            print(output, end="")
    return output
