"""Recipes as doit tasks: a group for each recipe, and a subtask for each step."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from doit.action import PythonAction
from doit.exceptions import TaskFailed
from doit.task import Task

from modelbuild.api.errors import BuildError, Stopped, listed
from modelbuild.cli.builds.session import Session
from modelbuild.engine.build import publish
from modelbuild.engine.build.state import State
from modelbuild.recipe.catalog import Entry

if TYPE_CHECKING:
    from modelbuild.cli.builds.recipe_build import RecipeBuild

OURS = {"modelbuild": True}
"""The `meta` of the tasks that are run, which report for themselves."""


def to_run(builds: Iterable[RecipeBuild]) -> list[Task]:
    from modelbuild.cli.builds import delivery

    tasks = []
    for build in builds:
        for step in build.plan.steps.values():
            earlier = [f"{other.name}:{name}" for other, name in build.upstream(step)]
            tasks.append(_runnable(build.name, step.name, earlier, build.outcome, step.name))
        steps = [f"{build.name}:{name}" for name in build.plan.steps]
        last = _runnable(build.name, delivery.TASK, steps, delivery.deliver, build)
        tasks += [last, Task(build.name, None, task_dep=[last.name], has_subtask=True, meta=OURS)]
    return tasks


def ended(name: str, succeeded: bool) -> Task:
    """A recipe that needs no step, for a project's own task to depend on."""
    return Task(name, [(_attempt, [_end, succeeded])], meta=OURS, io={"capture": False})


def _end(succeeded: bool) -> None:
    if not succeeded:
        raise Stopped("failed.")


def _runnable(
    recipe: str, name: str, earlier: list[str], work: Callable[[Any], object], subject: object
) -> Task:
    # doit's capture swaps sys.stdout, which threads cannot share.
    return Task(
        f"{recipe}:{name}",
        [(_attempt, [work, subject])],
        task_dep=earlier,
        subtask_of=recipe,
        meta=OURS,
        io={"capture": False},
    )


def _attempt(work: Callable[[Any], object], subject: object) -> TaskFailed | None:
    try:
        work(subject)
    except Stopped:
        return TaskFailed("failed", report=False)
    except BuildError:
        pass  # a target that this machine cannot build: it is reported, and the others are published
    return None


def to_show(entry: Entry, session: Session, with_steps: bool) -> list[Task]:
    """For the commands that run nothing: list, info, clean and forget."""
    status = _Status(entry, session)
    steps = []
    if with_steps and not entry.error:
        try:
            names = [*session.planner(entry).plan.steps, "publish"]
            steps = [
                Task(f"{entry.name}:{name}", None, subtask_of=entry.name, uptodate=[status]) for name in names
            ]
        except BuildError as error:
            status.error = str(error)
    marks = (
        ["(has a mistake: see `modelbuild check`)"]
        if entry.error
        else []
        if entry.default
        else ["(not built by default)"]
    )
    group = Task(
        entry.name,
        None,
        task_dep=[task.name for task in steps],
        has_subtask=True,
        uptodate=[status],
        clean=[_Clean(entry.name, session)],
        doc=" ".join([entry.description, *marks]),
    )
    return [group, *steps]


class _Status:
    """An `uptodate` check. `doit info` prints it, so it reads as the reason."""

    def __init__(self, entry: Entry, session: Session) -> None:
        self.error = entry.error
        self._name = entry.name
        self._session = session

    def __call__(self) -> bool:
        return not str(self)

    def __str__(self) -> str:
        state = State.read(self._session.states, self._name)
        return self.error or state.stale_input(self._session.settings) or state.stale_output() or ""


class _Clean(PythonAction):
    """Removes a recipe's artifacts. `doit clean` prints its action, so this reads as what it does."""

    def __init__(self, name: str, session: Session) -> None:
        self._name, self._session = name, session
        self._folder = publish.folder_of(name).as_posix()
        super().__init__(self._remove)

    def _remove(self) -> None:
        if kept := publish.clean(self._name, self._session.states):
            self._session.console.print(f"Kept in {self._folder}/, as no build wrote it: {listed(kept)}.")

    def __str__(self) -> str:
        return f"remove {self._folder}/"
