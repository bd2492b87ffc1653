"""What happened to each task, for `--summary` and `--profile`."""

import json
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Status = Literal["built", "cached", "fresh", "failed"]


@dataclass(frozen=True)
class Line:
    status: Status
    reason: str
    start: float
    seconds: float
    thread: int = field(default_factory=threading.get_ident)


class Journal:
    def __init__(self) -> None:
        self.start = time.perf_counter()
        self.lines: dict[str, Line] = {}

    def add(self, task: str, status: Status, reason: str = "", start: float | None = None) -> Line:
        now = time.perf_counter()
        self.lines[task] = line = Line(status, reason, start or now, now - (start or now))
        return line

    def counts(self) -> Counter[Status]:
        return Counter(line.status for line in list(self.lines.values()))

    def write_summary(self, file: str) -> None:
        steps = [
            {"task": task, "status": line.status, "seconds": round(line.seconds, 3), "reason": line.reason}
            for task, line in list(self.lines.items())
        ]
        _write(file, {"steps": steps})

    def write_profile(self, file: str) -> None:
        """Chrome's trace format, with a row for each of the build's threads."""
        rows: dict[int, int] = {}
        events = [
            {
                "name": task,
                "cat": line.status,
                "ph": "X",
                "ts": round((line.start - self.start) * 1e6),
                "dur": round(line.seconds * 1e6),
                "pid": 1,
                "tid": rows.setdefault(line.thread, len(rows) + 1),
                "args": {"status": line.status, "reason": line.reason},
            }
            for task, line in list(self.lines.items())
        ]
        _write(file, {"traceEvents": events, "displayTimeUnit": "ms"})


def _write(file: str, data: object) -> None:
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path(file).write_text(json.dumps(data, indent=1) + "\n", encoding="utf-8")
