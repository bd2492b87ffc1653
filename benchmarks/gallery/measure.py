"""One build through the real `doit`, with its time and its memory."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

PROGRAMS = Path(sys.executable).parent


def build(project: Path, name: str) -> dict[str, Any]:
    """Build the recipe. What it printed is left in `project`/logs."""
    log = project / "logs" / f"{name}.txt"
    log.parent.mkdir(exist_ok=True)
    start, before, peak = time.monotonic(), os.times(), 0
    with log.open("w") as output:
        process = subprocess.Popen(
            [PROGRAMS / "doit", "build", name], cwd=project, stdout=output, stderr=output
        )
        while process.returncode is None:
            peak = max(peak, _resident_bytes(process.pid))
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.2)
    after = os.times()
    figures = {
        "seconds": round(time.monotonic() - start),
        "cpu_seconds": round(
            after.children_user + after.children_system - before.children_user - before.children_system
        ),
        "gigabytes": round(peak / 1e9, 1),
    }
    if process.returncode:
        return figures | {"failure": _cause(log.read_text())}
    manifest = json.loads((project / "artifacts" / name / "manifest.json").read_text())
    return figures | {
        "stages": manifest["steps"]["myriad"]["facts"]["stages"],
        "megabytes": round(manifest["artifacts"][f"{name}.blob"]["size"] / 1e6, 1),
        "error": manifest["verification"]["myriad-verify"]["error"],
    }


def _cause(printed: str) -> str:
    signs = {"torch cannot export": "no export", "had not finished": "stalls", "changes the output": "wrong"}
    return next((cause for sign, cause in signs.items() if sign in printed), "rejected")


def _resident_bytes(pid: int) -> int:
    """Of the process and all that it started, from Linux's /proc."""
    folder = Path("/proc", str(pid))
    try:
        pages = int((folder / "statm").read_text().split()[1])
        children = [
            int(child) for file in folder.glob("task/*/children") for child in file.read_text().split()
        ]
    except OSError:
        return 0  # it has just ended
    return pages * os.sysconf("SC_PAGE_SIZE") + sum(map(_resident_bytes, children))
