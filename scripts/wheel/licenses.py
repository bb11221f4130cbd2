"""Gather the licences of the conda-forge packages whose code the wheel carries.

Usage: licenses.py PREFIX NATIVE FOLDER
"""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

HEADER_ONLY = {"cpp-httplib", "nlohmann_json"}

Package = dict[str, Any]


def read_packages(prefix: Path) -> dict[str, Package]:
    records = (json.loads(path.read_text()) for path in sorted(prefix.glob("conda-meta/*.json")))
    return {record["name"]: record for record in records}


def owners(packages: dict[str, Package], prefix: Path, native: Path) -> set[str]:
    owner_of = {file: name for name, package in packages.items() for file in package["files"]}
    found = set()
    for library in native.glob("lib*"):
        if not library.name.startswith("libweft"):
            origin = (prefix / "lib" / library.name).resolve().relative_to(prefix)
            if str(origin) not in owner_of:
                sys.exit(
                    f"error: {library.name} is not from conda-forge, so its licence is unknown. "
                    "Add its package to environment.yml."
                )
            found.add(owner_of[str(origin)])
    return found


def cached_texts(package: Package, prefix: Path) -> Path:
    """Licences are not installed: they stay in the package cache."""
    folder = Path(package["extracted_package_dir"], "info/licenses")
    if not folder.is_dir():
        sys.exit(
            f"error: {package['name']}'s licence is not in {folder}, as after the package cache "
            f"is cleaned. Remove {prefix}, and build again."
        )
    return folder


def main(prefix: Path, native: Path, folder: Path) -> None:
    packages = read_packages(prefix)
    lines = ["The wheel carries code of these conda-forge packages.", ""]
    for name in sorted(owners(packages, prefix, native) | HEADER_ONLY):
        package = packages[name]
        lines.append(f"{name} {package['version']} {package['build']}: {package['license']}")
        if "GCC-exception" in package["license"]:
            # GCC's packages have the exception, but not the licence that it is made to.
            shutil.copytree(prefix / "share/licenses/gcc", folder / name)
            binutils = cached_texts(packages["binutils_impl_linux-64"], prefix)
            shutil.copy(binutils / "COPYING3", folder / name)
        else:
            shutil.copytree(cached_texts(package, prefix), folder / name)
    (folder / "packages.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
