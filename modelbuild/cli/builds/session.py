"""One run of a build command, in the project that is the working folder.

A recipe with nothing to do is settled from its state alone. Only for the others are YAML, pydantic
and the store loaded.
"""

from __future__ import annotations

import functools
import time
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from modelbuild.api.errors import BuildError
from modelbuild.engine.build import publish
from modelbuild.engine.build.console import Console
from modelbuild.engine.build.narrator import Narrator
from modelbuild.engine.build.settings import Settings
from modelbuild.engine.build.state import State
from modelbuild.engine.store import layout
from modelbuild.engine.store.digests import Digests
from modelbuild.recipe.catalog import Catalog, Entry

if TYPE_CHECKING:
    from modelbuild.cli.builds.recipe_build import RecipeBuild
    from modelbuild.engine.build.services import Services
    from modelbuild.recipe.project import Planned, Planner


class Session:
    def __init__(self, settings: Settings, stream: TextIO, store: Path | None = None) -> None:
        self.settings = settings
        self.store = store or layout.store_folder()
        self.states = layout.state_folder(self.store)
        self.catalog = Catalog(self.states)
        self.console = Console(stream)
        self.narrator = Narrator(self.console, settings.keep_going)
        self.builds: dict[str, RecipeBuild] = {}
        self._digests = Digests()

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        self.narrator.is_closed = True
        self.catalog.save()
        if "services" in vars(self):
            from modelbuild.cli.builds.delivery import save_state

            self.services.close()
            for build in self.builds.values():
                if build.state.whole is None and not self.settings.dry:
                    save_state(build)
        self.console.close()

    @property
    def has_failed(self) -> bool:
        return self.narrator.journal.counts()["failed"] > 0

    @functools.cached_property
    def planner(self) -> Planner:
        from modelbuild.recipe.project import Planner

        return Planner(self.catalog)

    @functools.cached_property
    def services(self) -> Services:
        from modelbuild.engine.build.services import Services

        return Services(self.settings, self.store, self._digests, self.console)

    def settle(self, entry: Entry) -> bool:
        """Finish a recipe whose inputs are untouched, restoring its artifacts if need be; else False."""
        state = State.read(self.states, entry.name)
        if entry.error or state.whole is None or state.stale_input(self.settings):
            return False
        if reason := state.stale_output():
            return self._restore(entry.name, state, reason)
        for task in state.whole["tasks"]:
            self.narrator.journal.add(f"{entry.name}:{task}", "fresh")
        return True

    def start(self, entry: Entry) -> RecipeBuild | None:
        """None if the recipe has a mistake, which is reported."""
        from modelbuild.cli.builds.delivery import check_is_locked
        from modelbuild.engine.toolchains import licenses
        from modelbuild.engine.toolchains.catalog import Toolchain

        services = self.services  # its errors are no one recipe's
        try:
            build = self._build(self.planner(entry), services)
            check_is_locked(build)
        except BuildError as error:
            self.narrator.failed(f"{entry.name}:recipe", str(error))
            return None
        toolchains = {name for step in build.plan.steps.values() for name in step.toolchains}
        for name in () if self.settings.dry or self.settings.offline else sorted(toolchains):
            # Now, since no worker has the terminal. A step that must install one fails if this was declined.
            licenses.ask(Toolchain(name))
        return build

    def _build(self, planned: Planned, services: Services) -> RecipeBuild:
        from modelbuild.cli.builds.recipe_build import RecipeBuild

        name = planned.loaded.name
        if name not in self.builds:
            state = State.read(self.states, name)
            self._recall(state)
            merged = {other: self._build(its, services) for other, its in planned.merged.items()}
            if state.stale_input(self.settings) or state.stale_output():
                state.whole = None
            self.builds[name] = RecipeBuild(planned, merged, state, services, self.narrator)
        return self.builds[name]

    def _recall(self, state: State) -> None:
        for path, (stamp, digest) in state.digests.items():
            self._digests.known.setdefault(path, (stamp, digest))

    def _restore(self, name: str, state: State, reason: str) -> bool:
        assert state.whole
        start = time.perf_counter()
        self._recall(state)
        try:
            changed, outputs = publish.publish(
                name,
                state.whole["files"],
                self.store,
                self.states,
                self._digests,
                state.whole["inputs"]["stamps"],
            )
        except (BuildError, OSError):  # the full build says why
            return False
        state.whole["outputs"] = outputs.plain()
        state.digests |= {path: self._digests.known[path] for path in outputs.stamps}
        state.write()
        *steps, last = (f"{name}:{task}" for task in state.whole["tasks"])
        for task in steps:
            self.narrator.journal.add(task, "cached" if changed else "fresh")
        result = {"verb": f"restored {publish.folder_of(name).as_posix()}/", "summary": ""}
        self.narrator.done(last, "cached" if changed else "fresh", reason, start, result)
        return True
