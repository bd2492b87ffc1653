"""Loading the selected recipes as tasks, beside those that dodo.py defines."""

import fnmatch
import sys
from pathlib import PurePath
from typing import Any

from doit.cmd_base import DodoTaskLoader
from doit.exceptions import InvalidCommand
from doit.task import Task

from modelbuild.api.errors import BuildError, closest
from modelbuild.cli.builds.session import Session
from modelbuild.cli.doit import tasks
from modelbuild.engine.build.settings import Settings
from modelbuild.recipe.catalog import Entry


class Loader(DodoTaskLoader):
    def setup(self, opt_values: dict[str, Any]) -> None:
        super().setup(opt_values)
        self._lists_steps = bool(opt_values.get("subtasks"))

    def load_tasks(self, cmd: Any, pos_args: list[str]) -> list[Task]:
        """Also expands globs and matrices in the selection, and refuses a name that is nothing's."""
        own = super().load_tasks(cmd, pos_args)
        try:
            if hasattr(cmd, "open_session"):
                ours = _to_run(cmd, cmd.open_session(), own)
            else:
                with Session(Settings(), sys.stdout) as session:
                    ours = _to_show(cmd, session, own, pos_args, self._lists_steps)
        except BuildError as error:
            raise InvalidCommand(str(error)) from None
        cmd.dep_manager.backend.ours = {task.name for task in ours}
        return [*own, *ours]


def _select(words: list[str], session: Session, own: list[Task]) -> tuple[list[str], dict[str, Entry]]:
    """The tasks that `words` stand for, and the recipes among them."""
    selected: list[str] = []
    entries: dict[str, Entry] = {}
    for word in words:
        matches = fnmatch.filter((task.name for task in own), word)
        pattern, colon, step = word.partition(":")
        if pattern.endswith((".yaml", ".yml")):  # as the shell completes it
            pattern = PurePath(pattern).stem
        try:
            found = [] if word in matches else session.catalog.select([pattern])
        except BuildError:
            if not matches:
                raise
            found = []
        entries |= {entry.name: entry for entry in found}
        selected += [*matches, *(f"{entry.name}{colon}{step}" for entry in found)]
    return list(dict.fromkeys(selected)), entries


def _to_run(cmd: Any, session: Session, own: list[Task]) -> list[Task]:
    if cmd.sel_tasks:
        selected, entries = _select(cmd.sel_tasks, session, own)
    else:
        entries = {entry.name: entry for entry in session.catalog.select([])}
        selected = list(entries)
    cmd.recipe_count = len(entries)
    names = {task.name for task in own}
    wanted = [name for task in own for name in task.task_dep if name not in names]
    needed, others = _select(wanted, session, [])
    by_step = {name.partition(":")[0] for name in (*selected, *needed) if ":" in name}
    ended: dict[str, bool] = {}
    for name, entry in (others | entries).items():
        if cmd.dep_manager.backend.get(name, "ignore:"):
            session.console.print(f"{name} is ignored, until `doit forget {name}`.")
            ended[name] = True
        elif name not in by_step and name in entries and session.settle(entry):
            ended[name] = True
        elif not session.start(entry):
            ended[name] = False
    ours = tasks.to_run(session.builds.values()) if session.builds else []
    # A recipe that another one merges has its steps here, even if it has ended itself.
    ours = [task for task in ours if task.name not in ended]
    ours += [tasks.ended(name, succeeded) for name, succeeded in ended.items() if name in others]
    cmd.sel_tasks = [name for name in selected if name.partition(":")[0] not in ended]
    _check_steps(cmd.sel_tasks, [*own, *ours])
    return ours


def _to_show(
    cmd: Any, session: Session, own: list[Task], pos_args: list[str], lists_steps: bool
) -> list[Task]:
    everything = session.catalog.all()
    pos_args[:], _ = _select(pos_args, session, own)
    cmd.sel_tasks = pos_args or [task.name for task in own if not task.subtask_of] + [
        entry.name for entry in everything
    ]
    with_steps = {name.partition(":")[0] for name in pos_args if ":" in name or cmd.name == "info"}
    with_steps.update(name.partition(":")[0] for task in own for name in task.task_dep if ":" in name)
    ours = [
        task
        for entry in everything
        for task in tasks.to_show(entry, session, lists_steps or entry.name in with_steps)
    ]
    _check_steps(pos_args, [*own, *ours])

    def forget(task: str | None) -> None:
        for entry in everything:
            if task is None or entry.name == task.partition(":")[0]:
                (session.states / f"{entry.name}.json").unlink(missing_ok=True)

    cmd.dep_manager.backend.on_forget = forget
    return ours


def _check_steps(selected: list[str], known: list[Task]) -> None:
    names = {task.name for task in known}
    for name in selected:
        if name not in names:
            near = (other for other in names if other.startswith(f"{name.partition(':')[0]}:"))
            raise BuildError(f'no step is named "{name}". {closest(name, near)}')
