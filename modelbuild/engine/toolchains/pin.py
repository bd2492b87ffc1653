"""Resolving a toolchain's packages to exact files, by name and hash."""

import asyncio
import json
import subprocess
import sys
import tempfile
from typing import Any

import click
import rattler

from modelbuild.engine.toolchains import catalog
from modelbuild.engine.toolchains.install import CHANNEL

OLDEST_SYSTEMS = {
    "linux-64": {"__unix": "0", "__linux": "4.18", "__glibc": "2.28"},
    "osx-64": {"__unix": "0", "__osx": "11.0"},
    "win-64": {"__win": "10"},
}
WHEEL_TAGS = {
    "linux-64": ["manylinux2014_x86_64"],
    "osx-64": ["macosx_11_0_x86_64"],
    "win-64": ["win_amd64"],
}


def _conda(spec: dict[str, Any], platform: Any) -> list[rattler.RepoDataRecord]:
    system = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in OLDEST_SYSTEMS[platform].items()
    ]
    wanted = [*spec["conda"], "pip"]
    return asyncio.run(
        rattler.solve([CHANNEL], wanted, platforms=[platform, "noarch"], virtual_packages=system)
    )


def _wheels(spec: dict[str, Any], platform: str, python: str) -> dict[str, str]:
    flags = ["--dry-run", "--quiet", "--ignore-installed", "--only-binary=:all:", "--report=-"]
    tags = WHEEL_TAGS[platform]
    if platform == "linux-64":
        newest = int(spec.get("glibc", "2.28").partition(".")[2])
        tags = [*(f"manylinux_2_{minor}_x86_64" for minor in range(newest, 4, -1)), *tags]
    flags += [f"--python-version={python}", *(f"--platform={tag}" for tag in tags)]
    flags += [] if spec.get("resolve", True) else ["--no-deps"]
    with tempfile.TemporaryDirectory() as unused:
        command = [sys.executable, "-m", "pip", "install", *flags, "--target", unused, *spec["pypi"]]
        report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return {
        "{name}=={version}".format(**wheel["metadata"]): wheel["download_info"]["archive_info"]["hashes"][
            "sha256"
        ]
        for wheel in report["install"]
    }


@click.command()
@click.argument("name", type=click.Choice(catalog.names()))
@click.argument("platforms", nargs=-1, type=click.Choice(list(OLDEST_SYSTEMS)))
def main(name: str, platforms: tuple[str, ...]) -> None:
    """Resolve NAME's toolchain.toml for PLATFORMS: by default, those that it has pins for."""
    toolchain = catalog.Toolchain(name)
    for platform in platforms or [path.stem for path in toolchain.folder.glob("*.json")] or ["linux-64"]:
        records = _conda(toolchain.spec, platform)
        python = next(str(record.version) for record in records if record.name.normalized == "python")
        pins = {
            "conda": {f"{item.subdir}/{item.file_name}": (item.sha256 or b"").hex() for item in records},
            "pypi": _wheels(toolchain.spec, platform, python),
        }
        if alone := toolchain.spec.get("pypi_without_dependencies"):
            pins["pypi"] |= _wheels({"pypi": alone, "resolve": False}, platform, python)
        text = json.dumps(pins, indent=2, sort_keys=True)
        (toolchain.folder / f"{platform}.json").write_text(f"{text}\n", encoding="utf-8")
