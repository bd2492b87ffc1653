"""Notes that only make a build faster. One that is lost, damaged or of another release is empty."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from modelbuild.engine.store import atomic

VERSION = 1


def read(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError, KeyError):
        memo = json.loads(path.read_bytes())
        if memo["format"] == VERSION:
            return dict(memo["data"])
    return {}


def write(path: Path, data: dict[str, Any]) -> None:
    with suppress(OSError):
        atomic.write(path, json.dumps({"format": VERSION, "data": data}).encode())
