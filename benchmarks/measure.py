"""What a command costs, and how the benchmarks print it."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

DOIT = (sys.executable, "-m", "doit")
BUILD = (*DOIT, "build")
UNSET = ("MODELBUILD_CACHE", "MODELBUILD_REMOTE", "PYTHONDONTWRITEBYTECODE")
"""A shared cache would make a cold build warm. A checkout needs the bytecode that pip gives a package."""

Command = Sequence[str | Path]


@contextlib.contextmanager
def _running(command: Command, folder: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Waits for the command's end. If it fails, so does the benchmark, with all that it printed."""
    environment = {key: value for key, value in os.environ.items() if not key.startswith(UNSET)}
    with tempfile.TemporaryFile("w+") as log:
        with subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log) as process:
            yield process
        if process.returncode:
            log.seek(0)
            sys.exit(f"{log.read()}\n`{' '.join(map(str, command))}` failed in {folder}.")


def seconds(command: Command, folder: Path) -> float:
    """On the wall clock."""
    start = time.perf_counter()
    with _running(command, folder):
        pass
    return time.perf_counter() - start


def megabytes(command: Command, folder: Path) -> float:
    """The peak of the resident memory of all its processes together. Sampling takes time: do not time it."""
    peak = 0
    with _running(command, folder) as process:
        root = psutil.Process(process.pid)
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(each.memory_info().rss for each in (root, *root.children(True))))
            time.sleep(0.02)
    return peak / 1e6


def megabytes_read(command: Command, folder: Path) -> float:
    """By all its processes, modules included. Linux adds a child's count to its parent's as it ends."""
    before = psutil.Process().io_counters().read_chars
    seconds(command, folder)
    return (psutil.Process().io_counters().read_chars - before) / 1e6


def empty_doit(folder: Path) -> float:
    """The seconds that doit takes with no task and no plugin, in a new folder under `folder`."""
    with tempfile.TemporaryDirectory(dir=folder) as empty:
        Path(empty, "dodo.py").touch()
        return seconds(DOIT, Path(empty))


def print_header(*titles: str) -> None:
    """Starts a Markdown table."""
    print(f"\n| {' | '.join(titles)} |\n{'|---' * len(titles)}|")


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def against(value: float, goal: float) -> str:
    return f"{value:.2f} ({'holds' if value <= goal else 'misses'} {goal:g})"
