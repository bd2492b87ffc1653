"""Building for the `modelbuild` commands, which want a recipe's results and have no doit to drive them."""

import atexit
import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError, Stopped, listed
from modelbuild.api.step import Url
from modelbuild.cli.builds import delivery
from modelbuild.cli.builds.recipe_build import RecipeBuild
from modelbuild.cli.builds.session import Session
from modelbuild.engine.build import publish
from modelbuild.engine.build.settings import Settings
from modelbuild.engine.build.state import State
from modelbuild.engine.store import digests, layout
from modelbuild.recipe.catalog import Entry
from modelbuild.recipe.planner import Plan
from modelbuild.recipe.schema import Recipe


@contextlib.contextmanager
def project_session(settings: Settings) -> Iterator[Session]:
    """In the project at or above the working folder."""
    with contextlib.chdir(layout.project_root()), Session(settings, sys.stdout) as session:
        yield session


def run_steps(build: RecipeBuild) -> None:
    """All of them, on every core. A failure is reported, and raised to whoever asks for that step."""

    def attempt(name: str) -> None:
        with contextlib.suppress(BuildError):
            build.outcome(name)

    threads = ThreadPoolExecutor(os.cpu_count())
    try:
        list(threads.map(attempt, build.plan.steps))
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


def manifest_of(session: Session, entry: Entry) -> dict[str, Any] | None:
    """Build and publish a recipe. None if that fails, which is reported."""
    if build := session.start(entry):
        run_steps(build)
        with contextlib.suppress(BuildError):
            return delivery.deliver(build)
    return None


def needed(session: Session) -> set[str]:
    """The records and objects that the recipes use, found by looking up every step in a dry session."""
    store = session.services.store
    for entry in session.catalog.all():
        if build := session.start(entry):
            run_steps(build)
            inputs = (item for step in build.plan.steps.values() for item in step.inputs.values())
            for item in inputs:
                if isinstance(item, Url) and item.sha256:
                    store.hold(item.sha256)
        # A recipe that is being edited will want most of its last build again.
        state = State.read(session.states, entry.name)
        if not build or build.outcomes.keys() != build.plan.steps.keys():
            for description in state.steps.values():
                store.record(digests.of_data(description))
        for digest in state.whole["files"].values() if state.whole else ():
            store.hold(digest)
    return store.held


def recipe_of(name: str) -> Recipe:
    with project_session(Settings()) as session:
        return session.planner(_only(session, name)).loaded.recipe


def built(name: str) -> tuple[Plan, dict[str, Any], Path]:
    """Build a recipe, for its plan, its manifest and its folder of artifacts."""
    with project_session(Settings()) as session:
        entry = _only(session, name)
        if (described := manifest_of(session, entry)) is None:
            raise BuildError(f"{name} could not be built.")
        return session.planner(entry).plan, described, publish.folder_of(entry.name).absolute()


def graph_of(name: str, step: str = "surgery") -> Path:
    """A folder with the graph after export, surgery or preprocess. It lasts as long as this process."""
    with project_session(Settings()) as session:
        build = session.start(_only(session, name))
        try:
            paths = build and build.files(build.plan.graphs[step])
        except Stopped:
            paths = None
        if not paths:
            raise BuildError(f"the graph of {name} could not be built.")
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    for file, path in paths.items():
        (folder / file).symlink_to(path)
    return folder


def _only(session: Session, name: str) -> Entry:
    entries = session.catalog.select([name])
    if len(entries) > 1:
        raise BuildError(
            f"{name} stands for several recipes. Name one: {listed(entry.name for entry in entries)}."
        )
    return entries[0]
