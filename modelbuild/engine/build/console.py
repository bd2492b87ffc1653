"""A build's output: plain lines and, on a terminal, what is running below them."""

import textwrap
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO


class Console:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._lock = threading.RLock()
        self._said: set[str] = set()
        self._live: Any = None

    def print(self, text: str, *details: str) -> None:
        """`details` go indented below `text`, with no other step's lines between."""
        text = "\n".join([text, *(textwrap.indent(detail, "  ") for detail in details)])
        # A name that the terminal's encoding lacks must not end a build.
        encoding = getattr(self._stream, "encoding", None) or "utf-8"
        text = text.encode(encoding, "backslashreplace").decode(encoding)
        with self._lock:
            if self._live:
                self._live.console.out(text, highlight=False)
            else:
                print(text, file=self._stream, flush=True)

    def is_new(self, text: str) -> bool:
        with self._lock:
            count = len(self._said)
            self._said.add(text)
            return len(self._said) > count

    def warn(self, text: str) -> None:
        if self.is_new(text):
            self.print(warning(text))

    @contextmanager
    def working(self, task: str) -> Iterator[Callable[[str], None]]:
        """Show `task` as running. The function that is yielded says how far it is."""
        if not self._stream.isatty():
            yield lambda text: None
            return
        with self._lock:
            live = self._live = self._live or self._start_live()
            row = live.add_task(task, detail="")
        try:
            yield lambda text: live.update(row, detail=text)
        finally:
            live.remove_task(row)

    def close(self) -> None:
        with self._lock:
            if self._live:
                self._live.stop()
                self._live = None

    def _start_live(self) -> Any:
        from rich import console, progress

        live = progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.fields[detail]}", markup=False),
            console=console.Console(file=self._stream),
            transient=True,
            refresh_per_second=5,
        )
        live.start()
        return live


def warning(text: str) -> str:
    return f"warning: {hanging(text)}"


def hanging(text: str) -> str:
    return text.replace("\n", "\n  ")
