"""What the toolchains are, and where they are kept. Nothing here installs or runs one.

A toolchain is a folder named `toolchain` inside a target's or a source's package. It holds:

1. `toolchain.toml`: its `name` and `purpose`, the `conda` and `pypi` packages that it wants, and the
   main `tools` among them. `resolve = false` takes the `pypi` list without its dependencies.
2. `PLATFORM.json` for each platform that it runs on: the exact files, written by `toolchains.pin`.
3. Scripts, each with a function `main(request: dict) -> dict`.
"""

import functools
import hashlib
import json
import os
import platform
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from modelbuild.engine import plugins

FOLDER = Path(__file__).parent
SPEC = "toolchain.toml"
PLATFORMS = {("Linux", "x86_64"): "linux-64", ("Darwin", "x86_64"): "osx-64", ("Windows", "AMD64"): "win-64"}


@functools.cache
def _folders() -> dict[str, Path]:
    specs = (spec for package in plugins.packages() for spec in sorted(package.glob(f"**/toolchain/{SPEC}")))
    return {tomllib.loads(spec.read_text(encoding="utf-8"))["name"]: spec.parent for spec in specs}


def names() -> list[str]:
    return sorted(_folders())


def versions(name: str) -> dict[str, str]:
    """The versions of the toolchain's main tools, which are the same on every platform."""
    spec = Toolchain(name).spec
    pinned = dict(wanted.split("==") for wanted in spec["pypi"] if "==" in wanted)
    return {tool: pinned[tool] for tool in spec["tools"]}


def home() -> Path:
    """The folder that holds the installed toolchains of all of this user's projects."""
    import platformdirs

    default = platformdirs.user_cache_path("modelbuild", appauthor=False) / "toolchains"
    return Path(os.environ.get("MODELBUILD_TOOLCHAINS") or default).expanduser().absolute()


@dataclass(frozen=True)
class Toolchain:
    name: str

    @property
    def folder(self) -> Path:
        return _folders()[self.name]

    @property
    def spec(self) -> dict[str, Any]:
        return tomllib.loads((self.folder / SPEC).read_text(encoding="utf-8"))

    @property
    def pins_file(self) -> Path:
        """The pins for this machine. There is no such file where the toolchain cannot run."""
        return self.folder / f"{PLATFORMS.get((platform.system(), platform.machine()))}.json"

    @property
    def pins(self) -> dict[str, dict[str, str]]:
        return json.loads(self.pins_file.read_bytes())

    @property
    def prefix(self) -> Path:
        """Named for the pins, so that two releases of modelbuild can share a machine."""
        return home() / f"{self.name}-{hashlib.sha256(json.dumps(self.pins).encode()).hexdigest()[:12]}"

    @property
    def python(self) -> Path:
        return self.prefix / ("python.exe" if os.name == "nt" else "bin/python")

    @property
    def receipt(self) -> Path:
        """Written last, and holds the prefix: a conda environment does not survive a move."""
        return self.prefix / "modelbuild-installed"

    @property
    def is_installed(self) -> bool:
        return (
            self.python.is_file()
            and self.receipt.is_file()
            and self.receipt.read_bytes() == os.fsencode(self.prefix)
        )

    @property
    def obstacle(self) -> str | None:
        """Why this machine cannot have the toolchain, if it cannot."""
        if self.pins_file.is_file():
            return None
        return (
            f"{self.spec['purpose']} cannot be installed on {platform.system()} {platform.machine()}: "
            "it needs Linux x86-64. Build in WSL 2 or a linux/amd64 container, or take the result from "
            "a shared cache (`--remote`) or a cluster (`--scheduler`)."
        )

    def environment(self) -> dict[str, str]:
        """For the toolchain's Python, which must see none of the caller's packages."""
        kept = {key: value for key, value in os.environ.items() if not key.startswith("PYTHON")}
        programs = [self.python.parent, self.prefix / "Library/bin", os.environ.get("PATH", "")]
        return kept | {
            "PYTHONNOUSERSITE": "1",
            "PYTHONHASHSEED": "0",
            "PYTHONUTF8": "1",
            "PATH": os.pathsep.join(map(str, programs)),
            # Replaced, not extended: another OpenVINO's setupvars.sh puts its libraries there.
            "LD_LIBRARY_PATH": str(self.prefix / "lib"),
            "DYLD_FALLBACK_LIBRARY_PATH": str(self.prefix / "lib"),
        }
