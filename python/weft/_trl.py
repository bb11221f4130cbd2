"""The arguments of TRL's trainers, read by their fields, so that TRL and PEFT need no import."""

import dataclasses
import enum
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from weft._errors import InputError

OBJECTIVES = {
    "SFTConfig": "sft",
    "DPOConfig": "dpo",
    "KTOConfig": "kto",
    "ORPOConfig": "orpo",
    "GRPOConfig": "grpo",
    "RewardConfig": "reward",
    "GKDConfig": "distill",
    "DistillationConfig": "distill",
    "TrainingArguments": "auto",
}
# Their defaults differ between the classes and their releases, so they always count as given.
ALWAYS_GIVEN = (
    "learning_rate",
    "max_length",
    "max_seq_length",
    "beta",
    "lmbda",
    "loss_type",
    "temperature",
    "top_k",
    "num_generations",
    "max_completion_length",
    "max_new_tokens",
)
# What the classes fill in for a field that was left out.
FILLED_IN = {"output_dir": "trainer_output", "gradient_checkpointing": True, "bf16": True}
LORA_KEYS = {
    "r": "lora_rank",
    "lora_alpha": "lora_alpha",
    "lora_dropout": "lora_dropout",
    "target_modules": "lora_targets",
    "modules_to_save": "lora_modules_to_save",
    "use_rslora": "use_rslora",
    "use_dora": "use_dora",
    "task_type": "lora_task_type",
}
IDLE_LORA_FIELDS = (
    "peft_type",
    "peft_version",
    "auto_mapping",
    "base_model_name_or_path",
    "revision",
    "inference_mode",
    "fan_in_fan_out",
    "runtime_config",
)


def _class_names(value: Any) -> list[str]:
    return [each.__name__ for each in type(value).__mro__]


def _plain(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        return value.value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dict(_changed_fields(value))
    return [_plain(item) for item in value] if isinstance(value, list) else value


def _changed_fields(config: Any) -> Iterator[tuple[str, Any]]:
    for field in dataclasses.fields(config):
        if not field.init or field.name.startswith("_"):
            continue
        value, usual = _plain(getattr(config, field.name)), field.default
        if field.default_factory is not dataclasses.MISSING:
            usual = field.default_factory()
        is_unset = usual in (None, "", "none", "no", "auto") and value in (None, False, [], {})
        if value != _plain(usual) and not (is_unset and field.name != "completion_only_loss"):
            yield field.name, value


def settings_of_args(args: Any) -> dict[str, Any]:
    names = _class_names(args)
    # The most specific class of TRL's decides: a CPOConfig is not just a TrainingArguments.
    known = [
        each.__name__
        for each in type(args).__mro__
        if each.__name__ in OBJECTIVES or each.__module__.startswith("trl.")
        if not each.__name__.startswith(("_", "Base"))
    ]
    if not known or known[0] not in OBJECTIVES or not dataclasses.is_dataclass(args):
        raise InputError(f"args is a {names[0]}; expected one of {', '.join(OBJECTIVES)}.")
    settings = dict(_changed_fields(args))
    settings |= {name: _plain(getattr(args, name)) for name in ALWAYS_GIVEN if hasattr(args, name)}
    for name, value in FILLED_IN.items():
        if settings.get(name) == value:
            del settings[name]
    # False is a choice where TRL's default is true.
    settings |= {
        name: False
        for name in ("bf16", "gradient_checkpointing")
        if getattr(args, name, None) is False and known[0] != "TrainingArguments"
    }
    if settings.get("train_sampling_strategy") == "sequential":
        del settings["train_sampling_strategy"]
        settings["shuffle"] = False
    if known[0] == "GRPOConfig":
        _drop_derived_sizes(args, settings)
    return settings | {"dialect": "trl", "objective": OBJECTIVES[known[0]]}


def _drop_derived_sizes(args: Any, settings: dict[str, Any]) -> None:
    """GRPOConfig works out these two, and by default samples for one optimizer step at a time."""
    if settings.get("steps_per_generation") == args.gradient_accumulation_steps:
        del settings["steps_per_generation"]
        settings.pop("generation_batch_size", None)
    if settings.pop("shuffle_dataset", True) is False:
        settings["shuffle"] = False


def settings_of_peft_config(config: Any) -> dict[str, Any]:
    if "LoraConfig" not in _class_names(config) or not dataclasses.is_dataclass(config):
        raise InputError(f"peft_config is a {type(config).__name__}; expected a LoraConfig.")
    if lacking := [
        f"{name}={value!r}"
        for name, value in _changed_fields(config)
        if name not in LORA_KEYS and name not in IDLE_LORA_FIELDS
    ]:
        raise InputError(
            f"peft_config has {', '.join(lacking)}, which weft cannot make.\n"
            "Leave that out, or save the adapter with PEFT and pass its folder as the model."
        )
    settings = {key: _plain(getattr(config, name, None)) for name, key in LORA_KEYS.items()}
    targets = settings["lora_targets"] or "peft-default"
    settings["lora_targets"] = [targets] if isinstance(targets, str) else targets
    return {key: value for key, value in settings.items() if value is not None} | {"use_peft": True}


def formatted_rows(
    label: str, rows: Iterable[Any], function: Callable[[Any], str]
) -> Iterator[Mapping[str, str]]:
    for number, row in enumerate(rows, 1):
        text = function(row)
        if not isinstance(text, str):
            raise InputError(
                f"{label}, row {number}: formatting_func returned a {type(text).__name__}; "
                "expected the text of that one row."
            )
        yield {"text": text}
