"""The build of one recipe. Each step is done once, by whichever thread asks first."""

import dataclasses
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from modelbuild.api.errors import BuildError, Key, Stopped
from modelbuild.api.step import Input, Output, RecipeGraph, Step
from modelbuild.cli.report import manifest
from modelbuild.edit.surgery.steps.extract import Extract
from modelbuild.engine import addresses
from modelbuild.engine.build import reasons
from modelbuild.engine.build.action import Action, Outcome, Unavailable
from modelbuild.engine.build.inputs import Resolved, Resolver, matching
from modelbuild.engine.build.journal import Status
from modelbuild.engine.build.narrator import Narrator
from modelbuild.engine.build.services import Services
from modelbuild.engine.build.state import State
from modelbuild.engine.execute import environment
from modelbuild.engine.execute.request import Staged
from modelbuild.engine.project_code import places
from modelbuild.engine.store import lockfile
from modelbuild.engine.store.downloads import Progress
from modelbuild.engine.store.layout import LOCK_FILE
from modelbuild.engine.store.lease import DISK_FULL
from modelbuild.engine.store.watch import Watch
from modelbuild.engine.toolchains import catalog
from modelbuild.graph import files, suppression
from modelbuild.recipe.project import Planned
from modelbuild.sources import before_nms

T = TypeVar("T")


class RecipeBuild:
    def __init__(
        self,
        planned: Planned,
        merged: dict[str, "RecipeBuild"],
        state: State,
        services: Services,
        narrator: Narrator,
    ) -> None:
        self.name = planned.loaded.name
        self.loaded, self.plan, self.merged = planned.loaded, planned.plan, merged
        self.state, self.services, self.narrator = state, services, narrator
        self.outcomes: dict[str, Outcome] = {}
        self.watch = Watch()
        self.watch.include(self.loaded.watch)
        self.watch.add(LOCK_FILE)
        recipe = self.loaded.recipe
        chosen = (*recipe.source.chosen.values(), *recipe.targets.chosen.values())
        for pattern in environment.outside_code(self.plan.steps.values(), (one.__module__ for one in chosen)):
            self.watch.glob(pattern)
        self.resolver = Resolver(self.name, services, self.watch)
        self._failures: dict[str, BuildError] = {}
        self._locks = {name: threading.Lock() for name in self.plan.steps}

    def upstream(self, step: Step) -> list[tuple["RecipeBuild", str]]:
        """The steps that `step` reads, in this recipe or another."""
        pairs = (
            self._producer(item) for item in step.inputs.values() if isinstance(item, Output | RecipeGraph)
        )
        return list(dict.fromkeys((build, output.step) for build, output in pairs))

    def family(self) -> Iterator["RecipeBuild"]:
        """This build, and those of the recipes that it merges."""
        yield self
        for other in self.merged.values():
            yield from other.family()

    def outcome(self, name: str, force: bool = False) -> Outcome:
        """A failure is reported here, once. What is raised then is `Stopped`, or `Unavailable`."""
        step = self.plan.steps[name]
        with self._locks[name]:
            if name in self._failures:
                raise self._failures[name]
            if force or name not in self.outcomes:
                for build, earlier in self.upstream(step):
                    build.outcome(earlier)
                try:
                    with self.reporting(name, step.key):
                        self.outcomes[name] = self._perform_or_advise(step, force)
                except BuildError as error:
                    self._failures[name] = error
                    raise
            return self.outcomes[name]

    @contextmanager
    def reporting(self, name: str, key: Key) -> Iterator[None]:
        self.narrator.check_running(self.name)
        start = time.perf_counter()
        try:
            yield
        except Stopped:
            raise
        except Unavailable as error:
            self.narrator.failed(f"{self.name}:{name}", self.loaded.message(str(error), key), start)
            raise
        except (BuildError, OSError) as error:
            self.narrator.check_open()
            for build in self.family():
                build.resolver.report(builds=False)
            text, own = (str(error), error.key) if isinstance(error, BuildError) else (_os_message(error), ())
            self.narrator.failed(f"{self.name}:{name}", self.loaded.message(text, own or key), start)
            self.narrator.stop(self.name, is_mistake=bool(own) or name == "source")
            raise Stopped("failed.") from None

    def files(self, output: Output) -> dict[str, Path]:
        """Where the files are in the store. If no cache has one any more, its step runs again."""
        before = self.outcome(output.step)
        for force in (False, True):
            outcome = self.outcome(output.step, force and self.outcomes.get(output.step) is before)
            if outcome.record.files != before.record.files:
                # What was made from the old bytes says nothing of the new.
                for name in self.plan.steps:
                    if name != output.step and output.step in self.plan.needed_by([name]):
                        self.outcomes.pop(name, None)
            wanted = matching(outcome.record.files, output.only)
            paths = {
                name: path for name, digest in wanted.items() if (path := self.services.cache.object(digest))
            }
            if len(paths) == len(wanted):
                return paths
        raise BuildError(f"the store loses the files of {output.step} as soon as they are written.")

    def tools(self, name: str) -> dict[str, str]:
        """The versions that a step used, with those of the steps before it."""
        step, description = self.plan.steps[name], self.outcome(name).description
        tools = {
            "modelbuild": environment.version("modelbuild"),
            **description["tools"],
            **description["found"]["packages"],
        }
        tools = {tool: version for tool, version in tools.items() if version != environment.ABSENT}
        for toolchain in step.toolchains:
            tools |= {f"{toolchain}/{tool}": version for tool, version in catalog.versions(toolchain).items()}
        for build, earlier in self.upstream(step):
            tools = build.tools(earlier) | tools
        return tools

    def check_lock(self, current: lockfile.Entry, whole: bool) -> None:
        locked = self.services.locked.get(self.name)
        if (
            self.services.settings.locked
            and locked
            and (lines := lockfile.drift(locked, current, whole, self._whole_paths()))
        ):
            advice = "If that is intended, run `modelbuild lock`."
            raise BuildError("\n".join([f"this differs from {LOCK_FILE}.", *lines, advice]))

    def _whole_paths(self) -> dict[str, str]:
        """For the files outside the project, which the lock file knows only by a label."""
        paths: dict[str, list[str]] = {}
        for path in [path for build in self.family() for path in (*build.watch.stamps, *build.watch.globs)]:
            if os.path.isabs(path) or path.startswith("../"):
                for label in {addresses.label(path), places.label(os.path.relpath(path))}:
                    paths.setdefault(label, []).append(os.path.abspath(path))
        return {label: " or ".join(dict.fromkeys(whole)) for label, whole in paths.items()}

    def _perform_or_advise(self, step: Step, force: bool) -> Outcome:
        """A detector's NMS may be all that fails. Then say where to cut or, if the recipe cuts, go on."""
        try:
            return self._perform(step, force)
        except (Stopped, Unavailable):
            raise
        except BuildError as error:
            graph = self.plan.graphs["surgery"]
            extracts = any(
                isinstance(item.operation, Extract) and item.operation.outputs
                for item in self.loaded.recipe.surgery
            )
            if suppression.WAY_ON in str(error) and extracts:
                head_only = dataclasses.replace(step, options={**step.options, before_nms.OPTION: True})
                return self._perform(head_only, force)
            if step.key[:1] == ("targets",) and not error.key and graph.step in self.outcomes:
                model = files.load_outline(self.files(graph)[files.MODEL])
                if advice := suppression.advice(model, str(error)):
                    raise BuildError(f"{error}\n{advice}") from None
            raise

    def _perform(self, step: Step, force: bool) -> Outcome:
        task, start = f"{self.name}:{step.name}", time.perf_counter()
        before = self.state.steps.get(step.name)
        with self.narrator.console.working(task) as progress:

            def resolve() -> dict[str, Resolved]:
                inputs = {name: self._resolve(item, progress) for name, item in step.inputs.items()}
                sources = {
                    label: digest for item in inputs.values() for label, digest in item.sources.items()
                }
                self.check_lock(
                    {"sources": sources, "tools": {tool: environment.version(tool) for tool in step.tools}},
                    whole=False,
                )
                return inputs

            last_found = before["found"] if before else None
            ignore = tuple(self.loaded.recipe.ignore or ())
            action = Action(task, step, resolve, self.resolver, self.services, progress, last_found, ignore)
            outcome = action.perform(force)
        self.check_lock({"sources": outcome.sources}, whole=False)
        # A CI cache may hold the state, and an option may hold a URL's password.
        now = outcome.description | {"options": manifest.public(outcome.description["options"])}
        self.state.steps[step.name] = now
        self.narrator.done(task, *self._verdict(before, now, outcome), start, outcome.record.data)
        return outcome

    def _verdict(
        self, before: dict[str, Any] | None, now: dict[str, Any], outcome: Outcome
    ) -> tuple[Status, str]:
        titles = {name: item.title for name, item in outcome.inputs.items()}
        change = reasons.why(before, now, titles) if before else ""
        if not outcome.was_run:
            return "fresh" if before and not change else "cached", change
        if self.services.settings.rebuild:
            return "built", "--rebuild"
        return "built", change or ("its result was lost" if before else "first build")

    def _producer(self, item: Output | RecipeGraph) -> tuple["RecipeBuild", Output]:
        if isinstance(item, Output):
            return self, item
        other = self.merged[item.recipe]
        return other, other.plan.graphs["surgery"]

    def _resolve(self, item: Input, progress: Progress) -> Resolved:
        if isinstance(item, Output | RecipeGraph):
            build, output = self._producer(item)
            earlier = [build.outcome(name) for name in build.plan.needed_by([output.step])]
            return Resolved(
                matching(earlier[-1].record.files, output.only),
                f"the result of {output.step}" if build is self else f"the recipe {build.name}",
                {}
                if build is self
                else {label: digest for one in earlier for label, digest in one.sources.items()},
                lambda _: Staged(build.files(output), is_folder=True),
            )
        resolved = _at(item.key, self.resolver.resolve, item, progress)
        return dataclasses.replace(resolved, stage=lambda scratch: _at(item.key, resolved.stage, scratch))


def _at(key: Key, function: Callable[..., T], *args: object) -> T:
    """An error about an input points to where the recipe names it."""
    try:
        return function(*args)
    except BuildError as error:
        raise BuildError(str(error), key) from None


def _os_message(error: OSError) -> str:
    place = f" ({error.filename})" if error.filename else ""
    hint = " Free some space: `modelbuild cache gc` shrinks the store." if error.errno in DISK_FULL else ""
    return f"{error.strerror or error}{place}.{hint}"
