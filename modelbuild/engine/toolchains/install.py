"""Installing a toolchain from its pins, once, however many builds ask for it."""

import asyncio
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError
from modelbuild.engine.toolchains import licenses
from modelbuild.engine.toolchains.catalog import Toolchain

CHANNEL = "conda-forge"


def ensure(toolchain: Toolchain, progress: Callable[[str], None]) -> None:
    """Install the toolchain unless it is there. What a killed install left behind is replaced."""
    if toolchain.obstacle:
        raise BuildError(toolchain.obstacle)
    if toolchain.is_installed:
        return
    if os.environ.get("MODELBUILD_OFFLINE") == "1":
        raise BuildError(
            f"{toolchain.spec['purpose']} is not installed, and this build is offline. "
            f"With a network, run `modelbuild doctor --install {toolchain.name}`."
        )
    licenses.require(toolchain)
    import filelock

    prefix = toolchain.prefix
    progress(f"installing the toolchain {toolchain.name} (first use only)")
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(f"{prefix}.lock"):
            if not toolchain.is_installed:
                _install(toolchain, progress)
    except OSError as error:
        raise BuildError(
            f"the toolchain {toolchain.name} cannot be written: {error}. "
            "Set MODELBUILD_TOOLCHAINS to a folder that has room."
        ) from None


def _install(toolchain: Toolchain, progress: Callable[[str], None]) -> None:
    pins = toolchain.pins
    if toolchain.prefix.exists():
        shutil.rmtree(toolchain.prefix)
    toolchain.prefix.mkdir()
    with tempfile.TemporaryDirectory(dir=toolchain.prefix) as downloads:
        progress(f"installing the toolchain {toolchain.name}: {len(pins['conda'])} conda-forge packages")
        _install_conda(toolchain, Path(downloads))
        progress(f"installing the toolchain {toolchain.name}: {len(pins['pypi'])} wheels")
        _install_wheels(toolchain, Path(downloads))
    toolchain.receipt.write_bytes(os.fsencode(toolchain.prefix))


def _install_conda(toolchain: Toolchain, downloads: Path) -> None:
    import rattler

    records = [_record(path, sha256) for path, sha256 in toolchain.pins["conda"].items()]
    try:
        client = rattler.Client.from_config(rattler.Config.load_from_default_locations("modelbuild"))
        asyncio.run(rattler.install(records, toolchain.prefix, downloads, show_progress=False, client=client))
    except Exception as error:  # rattler's errors share no base class
        raise _failure(toolchain, CHANNEL, str(error)) from None


def _record(path: str, sha256: str) -> Any:
    import rattler

    subdir, file_name = path.split("/")
    name, version, build = file_name.removesuffix(".conda").removesuffix(".tar.bz2").rsplit("-", 2)
    package = rattler.PackageRecord(
        name,
        version,
        rattler.BuildString(build),
        0,
        subdir,
        noarch="python" if subdir == "noarch" and build.startswith("py") else None,
        sha256=bytes.fromhex(sha256),
    )
    channel = rattler.Channel(CHANNEL).base_url
    return rattler.RepoDataRecord(package, file_name, channel + path, channel)


def _install_wheels(toolchain: Toolchain, downloads: Path) -> None:
    requirements = downloads / "requirements.txt"
    lines = (f"{wheel} --hash=sha256:{sha256}\n" for wheel, sha256 in toolchain.pins["pypi"].items())
    requirements.write_text("".join(lines), encoding="utf-8")
    # pip keeps the user's index, proxy and certificates, but not their ideas of what goes where.
    overrides = {"PIP_REQUIRE_VIRTUALENV": "0", "PIP_USER": "0", "PIP_CONSTRAINT": os.devnull}
    flags = ["--no-deps", "--require-hashes", "--only-binary=:all:", "--no-input", "--quiet"]
    done = subprocess.run(
        [toolchain.python, "-m", "pip", "install", *flags, "--prefix", toolchain.prefix, "-r", requirements],
        cwd=downloads,
        env=toolchain.environment() | overrides,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        raise _failure(toolchain, "the Python package index", "\n".join(done.stderr.splitlines()[-6:]))


def _failure(toolchain: Toolchain, source: str, cause: str) -> BuildError:
    return BuildError(
        f"the toolchain {toolchain.name} could not be installed from {source}:\n{cause}\n"
        "Check the network and any proxy, then build again."
    )
