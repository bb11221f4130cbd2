"""One function for each command. `file` is a YAML file of settings, and keywords win over it."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from weft._call import Listener, ask, call
from weft._errors import InputError, Interrupt, StoppedError
from weft._examples import Examples
from weft._help import takes
from weft._rows import NamedRows
from weft._run import Run
from weft._settings import (
    DataSettings,
    DoctorSettings,
    EvalSettings,
    ExportSettings,
    GenerateSettings,
    PlanSettings,
    PushSettings,
    TrainSettings,
)
from weft._training import Callback, TrainingListener
from weft._types import Data, Text

if TYPE_CHECKING:
    from typing_extensions import Unpack


@takes(TrainSettings)
def train(
    file: Text | None = None,
    /,
    *,
    train_dataset: Data | None = None,
    args: object = None,
    peft_config: object = None,
    formatting_func: Callable[[Any], str] | None = None,
    on_step: Callback | None = None,
    on_eval: Callback | None = None,
    progress: bool = True,
    **settings: Unpack[TrainSettings],
) -> Run:
    """Trains or fine-tunes a model, or goes on with the run that these settings have begun.

    `on_step` gets each step's metrics, and `on_eval` each evaluation's. If one returns False or
    raises, the run stops there, and saves its model and a checkpoint. `progress` draws a bar.

    `train_dataset`, `args`, `peft_config` and `formatting_func` are as in TRL's trainers.
    """
    if "print_config" in settings:
        raise InputError("print_config is for the command line: `weft train FILE --print_config`.")
    given = _with_trainer_arguments(settings, train_dataset, args, peft_config, formatting_func)
    listener = TrainingListener(on_step, on_eval, progress)
    try:
        call("train", file, given, listener, prints=True)
    except (Interrupt, StoppedError) as stop:
        stop.run = listener.run
        raise
    finally:
        listener.close()
    if listener.failure is not None:
        raise listener.failure
    assert listener.run
    return listener.run


@takes(EvalSettings)
def eval(file: Text | None = None, /, **settings: Unpack[EvalSettings]) -> dict[str, float]:
    """A model's `loss`, `perplexity`, `accuracy` and `tokens` on a dataset.

    With `reward_funcs`, which may be functions, also the `reward` of the answers it generates.
    """
    return dict(json.loads(call("eval", file, settings) or "{}"))


@takes(DataSettings)
def data(
    file: Text | None = None,
    /,
    *,
    train_dataset: Data | None = None,
    args: object = None,
    peft_config: object = None,
    formatting_func: Callable[[Any], str] | None = None,
    **settings: Unpack[DataSettings],
) -> Examples:
    """What will be trained on: each example's `input_ids` and `labels`.

    A notebook shows the first few as text, with the targets highlighted.
    """
    given = _with_trainer_arguments(settings, train_dataset, args, peft_config, formatting_func)
    listener = _ExamplesListener()
    return Examples(_lines(call("data", file, {**given, "json": True}, listener)), listener.shown)


@takes(PlanSettings)
def plan(file: Text | None = None, /, **settings: Unpack[PlanSettings]) -> dict[str, Any]:
    """The memory and traffic of a job, with `peak_memory_bytes`, `fits` and `mesh`."""
    return dict(json.loads(call("plan", file, {**settings, "json": True})))


@takes(GenerateSettings)
def generate(file: Text | None = None, /, **settings: Unpack[GenerateSettings]) -> Any:
    """The model's answer to `prompt`, or its continuation.

    A prompt is a text, or a chat as a list of messages. A list of prompts gives a list of answers,
    and with `num_generations` each answer is a list. `dataset` gives a dict for each sample.
    """
    prompt = settings.get("prompt")
    if prompt is None or isinstance(prompt, str):
        listener = _SamplesListener()
        printed = call("generate", file, settings, listener)
        if listener.samples is None:
            return _lines(printed)
        return listener.samples[0] if len(listener.samples) == 1 else listener.samples
    prompts, is_single = _listed(prompt)
    if not prompts:
        return []
    # Unlike a `prompt` column, an instruction goes into the chat template if there is one.
    rows = NamedRows(
        {"instruction" if isinstance(each, str) else "prompt": each} for each in prompts
    )
    if "dataset" in settings:
        raise InputError("prompt and dataset both give prompts. Give one of the two.")
    own = {"prompt": None, "dataset": rows, "columns": None, "on_bad_row": "error"}
    own |= dict.fromkeys(["eval_dataset", "max_eval_samples"])
    texts = [line["completion"] for line in _lines(call("generate", file, {**settings, **own}))]
    count = len(texts) // len(prompts)
    answers = (
        texts if count == 1 else [texts[at : at + count] for at in range(0, len(texts), count)]
    )
    return answers[0] if is_single else answers


@takes(ExportSettings)
def export(source: Text, folder: Text, /, **settings: Unpack[ExportSettings]) -> Path:
    """Writes a Hugging Face folder from a run, a checkpoint, an adapter or another model.

    A name that ends in .gguf gives that file instead, and a Modelfile for Ollama beside it.
    """
    call("export", None, _joined(settings, model=source, output_dir=folder))
    return Path(folder).expanduser()


@takes(PushSettings)
def push(folder: Text, repo: str, /, **settings: Unpack[PushSettings]) -> str:
    """Uploads a model's folder or GGUF file, with its card, to the Hub, and returns its address."""
    return call("push", None, _joined(settings, model=folder, hub_model_id=repo)).strip()


@takes(DoctorSettings)
def doctor(file: Text | None = None, /, **settings: Unpack[DoctorSettings]) -> None:
    """Prints the versions and devices, and checks the kernels and the links between ranks."""
    call("doctor", file, settings, prints=True)


def report(*runs: Text, output: Text = "comparison.html") -> Path:
    """Draws the runs in one page, with the settings in which they differ."""
    ask("report", "--output", output, *(Path(run).expanduser().absolute() for run in runs))
    return Path(output).expanduser()


class _ExamplesListener(Listener):
    def __init__(self) -> None:
        self.shown: list[tuple[str, list[str]]] = []

    def hear(self, event: dict[str, Any]) -> bool:
        if "caption" in event:
            self.shown.append((event["caption"], event["parts"]))
        return True


class _SamplesListener(Listener):
    """Hears the samples of a single prompt. There are none for a data set."""

    samples: list[str] | None = None

    def hear(self, event: dict[str, Any]) -> bool:
        self.samples = event.get("samples", self.samples)
        return True


def _with_trainer_arguments(settings: Any, *values: Any) -> dict[str, Any]:
    names = ("train_dataset", "args", "peft_config", "formatting_func")
    pairs = zip(names, values, strict=True)
    return {**settings, **{name: value for name, value in pairs if value is not None}}


def _lines(printed: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in printed.split("\n") if line]


def _listed(prompt: Any) -> tuple[list[Any], bool]:
    """The prompts, and whether there was only one, and no list of them."""
    if isinstance(prompt, (Mapping, bytes)) or not isinstance(prompt, Iterable):
        raise InputError(
            f"prompt is a {type(prompt).__name__}; expected text, a chat, or a list of either."
        )
    items = list(prompt)
    is_chat = bool(items) and isinstance(items[0], Mapping)
    prompts = [items] if is_chat else items
    for each in prompts:
        if isinstance(each, str):
            continue
        if not isinstance(each, (list, tuple)) or not all(isinstance(m, Mapping) for m in each):
            raise InputError(f"prompt has {each!r:.60}; expected text or a list of messages.")
        if each and each[-1].get("role") == "assistant":
            raise InputError(
                "a chat in prompt ends with an assistant's turn, which weft cannot continue.\n"
                "End it with a user's turn."
            )
    return prompts, is_chat


def _joined(settings: Any, **positional: Any) -> dict[str, Any]:
    if twice := positional.keys() & settings.keys():
        raise InputError(f"{min(twice)} is given by position already. Leave out the keyword.")
    return {**settings, **positional}
