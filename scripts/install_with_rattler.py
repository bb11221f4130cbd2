"""Install conda-forge packages in a folder, on a machine that has no conda.

Usage: install_with_rattler.py PREFIX SPEC…
"""

from __future__ import annotations

import asyncio
import sys

from rattler import VirtualPackage, VirtualPackageOverrides, install, solve


def rattler_spec(conda_spec: str) -> str:
    """Rewrite name=version=build, where the version is a prefix, in rattler's form."""
    name, *rest = conda_spec.split("=")
    if len(rest) == 2:
        return f"{name} =={rest[0]} {rest[1]}"
    return f"{name} {rest[0]}.*" if rest else name


async def main(prefix: str, specs: list[str]) -> None:
    records = await solve(
        ["conda-forge"],
        [rattler_spec(spec) for spec in specs],
        virtual_packages=VirtualPackage.detect(VirtualPackageOverrides.from_env()),
    )
    await install(records, target_prefix=prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], sys.argv[2:]))
