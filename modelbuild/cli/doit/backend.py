"""doit's own database, which here serves only the tasks that a project adds in dodo.py."""

from collections.abc import Callable
from typing import Any

from doit.dependency import JsonDB

from modelbuild.engine.store import layout, memo


class Backend(JsonDB):
    """Written whole or not at all, and empty if it cannot be read."""

    def __init__(self, name: str, codec: Any, *, module_name: str | None = None) -> None:
        self.name = layout.state_folder(layout.store_folder()) / "doit"
        self.on_forget: Callable[[str | None], None] = lambda task: None
        """Called with a task's name, or with None for all."""
        self.ours: set[str] = set()
        """The tasks of recipes, which keep their own state."""
        self._db = memo.read(self.name)
        self._was_empty = not self._db

    def dump(self) -> None:
        kept = {
            task: values for task, values in self._db.items() if task not in self.ours or "ignore:" in values
        }
        if kept or not self._was_empty:
            memo.write(self.name, kept)

    def remove(self, task_id: str) -> None:
        super().remove(task_id)
        self.on_forget(task_id)

    def remove_all(self) -> None:
        super().remove_all()
        self.on_forget(None)
