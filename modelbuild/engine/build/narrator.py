"""Telling the user and the journal what happens, and deciding what a failure stops."""

import time
from collections.abc import Mapping
from typing import Any

from modelbuild.api.errors import Stopped
from modelbuild.engine.build.console import Console, hanging, warning
from modelbuild.engine.build.journal import Journal, Status


class Narrator:
    def __init__(self, console: Console, keep_going: bool) -> None:
        self.console = console
        self.journal = Journal()
        self.is_closed = False
        self._keep_going = keep_going
        self._stops_all = False
        self._stopped: set[str] = set()

    def done(self, task: str, status: Status, reason: str, start: float, result: Mapping[str, Any]) -> None:
        """One line, with the step's notes and warnings below it. A step with nothing to do says nothing."""
        line = self.journal.add(task, status, reason, start)
        if status != "fresh":
            took = f" in {line.seconds:.1f} s" if status == "built" else ""
            head = f"{task}  {result.get('verb', status)}{took}" + (f" ({reason})" if reason else "")
            notes = result.get("notes", ()) if status == "built" else ()
            summary = result["summary"] and f": {result['summary']}"
            self.console.print(head + summary, *notes, *map(warning, result.get("warnings", ())))

    def failed(self, task: str, message: str, start: float | None = None) -> None:
        """Two steps, or the recipes of a matrix, may meet the same mistake. It is spelt out once."""
        self.journal.add(task, "failed", message, start)
        if self.console.is_new(message):
            self.console.print(f"{task}  failed", hanging(message))
        else:
            self.console.print(f"{task}  failed, for the reason above")

    def stop(self, recipe: str, is_mistake: bool) -> None:
        """A mistake in a recipe or its files stops that recipe. Any other failure stops the build."""
        if not self._keep_going:
            self._stopped.add(recipe)
            self._stops_all |= not is_mistake

    def check_open(self) -> None:
        if self.is_closed:
            raise Stopped("stopped.")

    def check_running(self, recipe: str) -> None:
        self.check_open()
        if self._stops_all or recipe in self._stopped:
            raise Stopped("stopped.")

    def conclude(self, count: int) -> None:
        counts = self.journal.counts()
        if counts.keys() <= {"fresh"}:
            subject = "the recipe is" if count == 1 else f"{count} recipes are"
            self.console.print(
                f"Nothing to do: {subject} up to date." if count else "Nothing to do: no recipe is selected."
            )
            return
        figures = ", ".join(
            f"{counts[status]} {status}"
            for status in ("failed", "built", "cached", "fresh")
            if counts[status]
        )
        verdict = "Failed" if counts["failed"] else "Done"
        self.console.print(f"{verdict} in {time.perf_counter() - self.journal.start:.1f} s: {figures}.")
