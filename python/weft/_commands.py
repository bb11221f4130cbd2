"""One function for each command. `file` is a YAML file of settings, and keywords win over it."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from weft._call import call
from weft._errors import InputError, Interrupt, StoppedError
from weft._help import takes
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
from weft._types import Text

if TYPE_CHECKING:
    from typing_extensions import Unpack


@takes(TrainSettings)
def train(
    file: Text | None = None,
    /,
    *,
    on_step: Callback | None = None,
    on_eval: Callback | None = None,
    progress: bool = True,
    **settings: Unpack[TrainSettings],
) -> Run:
    """Trains or fine-tunes a model, or goes on with the run that these settings have begun.

    `on_step` gets each step's metrics, and `on_eval` each evaluation's. If one returns False or
    raises, the run stops there, and saves its model and a checkpoint. `progress` draws a bar.
    """
    listener = TrainingListener(on_step, on_eval, progress)
    try:
        call("train", file, settings, listener, prints=True)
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
    """A model's `loss`, `perplexity`, `accuracy` and `tokens` on a dataset."""
    return dict(json.loads(call("eval", file, settings) or "{}"))


@takes(DataSettings)
def data(
    file: Text | None = None, /, **settings: Unpack[DataSettings]
) -> list[dict[str, list[int]]]:
    """What will be trained on: each example's `input_ids` and `labels`."""
    printed = call("data", file, {**settings, "json": True})
    return [json.loads(line) for line in printed.splitlines()]


@takes(PlanSettings)
def plan(file: Text | None = None, /, **settings: Unpack[PlanSettings]) -> dict[str, Any]:
    """The memory and traffic of a job, with `peak_memory_bytes`, `fits` and `mesh`."""
    return dict(json.loads(call("plan", file, {**settings, "json": True})))


@takes(GenerateSettings)
def generate(file: Text | None = None, /, **settings: Unpack[GenerateSettings]) -> str:
    """The model's answer to `prompt`, or its continuation."""
    return call("generate", file, settings).removesuffix("\n")


@takes(ExportSettings)
def export(source: Text, folder: Text, /, **settings: Unpack[ExportSettings]) -> Path:
    """Writes a Hugging Face folder from a run, a checkpoint, an adapter or another model."""
    call("export", None, _joined(settings, model=source, output_dir=folder))
    return Path(folder).expanduser()


@takes(PushSettings)
def push(folder: Text, repo: str, /, **settings: Unpack[PushSettings]) -> str:
    """Uploads a model and its card to the Hub, and returns its address."""
    return call("push", None, _joined(settings, model=folder, hub_model_id=repo)).strip()


@takes(DoctorSettings)
def doctor(file: Text | None = None, /, **settings: Unpack[DoctorSettings]) -> None:
    """Prints the versions and devices, and checks the kernels and the links between ranks."""
    call("doctor", file, settings, prints=True)


def _joined(settings: Any, **positional: Any) -> dict[str, Any]:
    if twice := positional.keys() & settings.keys():
        raise InputError(f"{min(twice)} is given by position already. Leave out the keyword.")
    return {**settings, **positional}
