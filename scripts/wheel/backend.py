"""The build backend: hatchling, with the version and dependencies of the chosen variant.

Hatchling's own backend ignores `--config-settings`, and its metadata hooks cannot tell a wheel
from an editable install. That runs the checkout's program, so it needs no torch.

Usage, for ./run wheel: backend.py FOLDER [KEY=VALUE…]
"""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hatchling.build import get_requires_for_build_editable as get_requires_for_build_editable
from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder
from variant import Settings, Variant, check_size, choose_variant

ROOT = str(Path(__file__).resolve().parents[2])


def configuration(variant: Variant | None) -> dict[str, Any]:
    """pyproject.toml, with its dynamic fields filled in."""
    plain = WheelBuilder(ROOT)
    config: dict[str, Any] = plain.raw_config
    project = config["project"]
    project["version"] = plain.metadata.version
    project["dependencies"] = config["tool"]["weft"]["dependencies"]
    del project["dynamic"]
    if variant:
        project["version"] += f"+{variant.local_version}"
        project["dependencies"].append(f"torch=={variant.torch}")
        hook = {"path": "scripts/wheel/hook.py", **asdict(variant)}
        config["tool"]["hatch"]["build"]["targets"]["wheel"]["hooks"] = {"custom": hook}
    return config


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: Settings | None = None
) -> str:
    builder = WheelBuilder(ROOT, config=configuration(choose_variant(config_settings or {})))
    folder = Path(metadata_directory, f"{builder.artifact_project_id}.dist-info")
    folder.mkdir(exist_ok=True)
    text = builder.config.core_metadata_constructor(builder.metadata)
    (folder / "METADATA").write_text(text, encoding="utf-8")
    return folder.name


def build_wheel(
    wheel_directory: str,
    config_settings: Settings | None = None,
    metadata_directory: str | None = None,
) -> str:
    variant = choose_variant(config_settings or {})
    builder = WheelBuilder(ROOT, config=configuration(variant))
    (wheel,) = map(Path, builder.build(directory=wheel_directory, versions=["standard"]))
    check_size(wheel, variant)
    return wheel.name


def build_editable(
    wheel_directory: str,
    config_settings: Settings | None = None,
    metadata_directory: str | None = None,
) -> str:
    builder = WheelBuilder(ROOT, config=configuration(None))
    (wheel,) = map(Path, builder.build(directory=wheel_directory, versions=["editable"]))
    return wheel.name


def build_sdist(sdist_directory: str, config_settings: Settings | None = None) -> str:
    # Its metadata must leave the dependencies dynamic, so pyproject.toml is taken as it is.
    (sdist,) = map(Path, SdistBuilder(ROOT).build(directory=sdist_directory, versions=["standard"]))
    return sdist.name


if __name__ == "__main__":
    directory, *pairs = sys.argv[1:]
    print(Path(directory, build_wheel(directory, dict(pair.split("=") for pair in pairs))))
