"""One step: look its key up, and run it only if no cache has it.

Some inputs are known only once a step has run, such as the modules that a factory imports. So the key
of what is known beforehand leads to lists of names, and each list, with what those names hold today,
gives a full key.
"""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError
from modelbuild.api.step import Step
from modelbuild.engine import addresses, formats
from modelbuild.engine.build.inputs import Resolved, Resolver
from modelbuild.engine.build.services import Services
from modelbuild.engine.execute import environment
from modelbuild.engine.execute.request import Hooks, Reply, Request, Staged
from modelbuild.engine.project_code import places
from modelbuild.engine.store import digests
from modelbuild.engine.store.downloads import Progress
from modelbuild.engine.store.records import Record
from modelbuild.engine.toolchains.catalog import Toolchain

ATTEMPTS = 3
MOST_LISTS = 8
NOTHING: dict[str, Any] = {"files": {}, "packages": {}, "urls": {}}


class Unavailable(BuildError):
    """This machine cannot run the step. The recipe's other targets go on."""


@dataclass(frozen=True)
class Outcome:
    description: dict[str, Any]
    """The key is its digest."""
    record: Record
    inputs: dict[str, Resolved]
    was_run: bool = False

    @property
    def sources(self) -> dict[str, str]:
        found = self.description["found"]
        seen = {addresses.label(url): digest for url, digest in found["urls"].items()} | {
            places.label(name): digest
            for name, digest in found["files"].items()
            if places.is_source(name, digest, self.description["options"])
        }
        return {
            label: digest for item in self.inputs.values() for label, digest in item.sources.items()
        } | seen


@dataclass
class Action:
    task: str
    step: Step
    resolve: Callable[[], dict[str, Resolved]]
    resolver: Resolver
    services: Services
    progress: Progress
    last_found: dict[str, Any] | None
    """What the step used when this recipe last ran it."""
    ignore: tuple[str, ...] = ()
    """Globs of the files that are no inputs, though project code uses them."""
    _unsteady: str = "an input"

    def perform(self, force: bool) -> Outcome:
        """With `force`, the step runs even though its result is on record."""
        services = self.services
        for _ in range(ATTEMPTS):
            inputs = self.resolve()
            known = self._describe(inputs)
            key = digests.of_data(known)
            with services.store.lock(key):
                may_reuse = not force and (not services.settings.rebuild or key in services.built)
                if outcome := (may_reuse and self._look_up(known, inputs)) or self._run(known, inputs):
                    return outcome
        raise BuildError(
            f"{self._unsteady} changed each of the {ATTEMPTS} times that this step ran."
            + " If it does not affect the model, list it under `ignore`." * self.step.runs_project_code
        )

    def _describe(self, inputs: dict[str, Resolved]) -> dict[str, Any]:
        step = self.step
        return {
            "format": formats.FORMAT,
            "function": f"{step.function.__module__}:{step.function.__name__}",
            "options": dict(step.options),
            "inputs": {name: item.identity for name, item in inputs.items()},
            **environment.of_step(step),
            "ignore": list(self.ignore) if step.runs_project_code else [],
            "found": NOTHING,
        }

    def _look_up(self, known: dict[str, Any], inputs: dict[str, Resolved]) -> Outcome | None:
        cache = self.services.cache
        for find in (cache.local, cache.borrow):
            for description in self._candidates(known, find):
                if record := find(digests.of_data(description)):
                    if find == cache.local and cache.share(record):
                        self._note_names(known, description["found"])
                    return Outcome(description, record, inputs)
        return None

    def _candidates(
        self, known: dict[str, Any], find: Callable[[str], Record | None]
    ) -> Iterator[dict[str, Any]]:
        yield known
        lists = find(_lists_key(known))
        for names in lists.data["lists"] if lists else ():
            try:
                yield known | {"found": self._today(names)}
            except BuildError:  # a download that the step may no longer need
                continue

    def _today(self, names: dict[str, Any]) -> dict[str, Any]:
        return {
            "files": {name: self.resolver.entry(name) for name in sorted(names["files"])},
            "packages": {name: environment.version(name) for name in sorted(names["packages"])},
            "urls": {url: self._address(url).identity[1] for url in sorted(names["urls"])},
        }

    def _address(self, url: str) -> Resolved:
        return self.resolver.address(url, None, self.progress)

    def _run(self, known: dict[str, Any], inputs: dict[str, Resolved]) -> Outcome | None:
        """None if an input changed meanwhile: then nothing is known of the result, and it is dropped."""
        services = self.services
        if services.settings.dry:
            raise BuildError("this is not built.")
        for name in () if services.settings.scheduler else self.step.toolchains:
            if obstacle := Toolchain(name).obstacle:
                raise Unavailable(obstacle)
        with services.store.scratch() as scratch:
            staged = {
                name: item.stage(scratch / str(index)) for index, (name, item) in enumerate(inputs.items())
            }
            stamps = {path: digests.stamp(path) for item in staged.values() for path in item.files.values()}
            if self._describe(self.resolve()) != known:
                return None
            reply, found = self._execute(known, staged)
            is_steady = all(digests.stamp(path) == before for path, before in stamps.items())
        if not is_steady or found != (today := self._today(found)):
            changed = (
                name for name in found["files"] if is_steady and found["files"][name] != today["files"][name]
            )
            self._unsteady = next(changed, "an input")
            return None
        # An address with a credential in it must not reach a record.
        found["urls"] = {addresses.redacted(url): digest for url, digest in found["urls"].items()}
        description = known | {"found": found}
        record = Record(digests.of_data(description), reply.files, reply.result)
        services.cache.save(record)
        self._note_names(known, found)
        services.built.add(digests.of_data(known))
        return Outcome(description, record, inputs, was_run=True)

    def _execute(self, known: dict[str, Any], staged: dict[str, Staged]) -> tuple[Reply, dict[str, Any]]:
        fetched: dict[str, str] = {}

        def download(url: str) -> Path:
            resolved = self._address(url)
            fetched[url] = resolved.identity[1]
            return self._file(resolved)

        def printed(text: str) -> None:
            if text and self.services.settings.verbose:
                self.services.console.print(f"{self.task} printed:", addresses.redacted(text.rstrip()))

        request = Request(
            self.task,
            known["function"],
            known["options"],
            staged,
            Path.cwd() if self.step.runs_project_code else None,
            {part: known[part] for part in environment.PARTS},
            self._expected,
        )
        reply = self.services.executor.run(request, Hooks(self.progress, download, printed))
        files = {
            name: digest
            for name, digest in reply.found["files"].items()
            if not places.is_ignored(name, self.ignore)
        }
        found = {"files": files, "packages": reply.found["packages"], "urls": fetched}
        return reply, {kind: dict(sorted(values.items())) for kind, values in found.items()}

    def _file(self, resolved: Resolved) -> Path:
        return next(iter(resolved.stage(Path()).files.values()))

    def _expected(self) -> dict[str, Path] | None:
        if self.last_found is None:
            return None
        files = {
            name: Path(name) for name in self.last_found["files"] if os.path.isfile(os.path.expanduser(name))
        }
        try:
            return files | {url: self._file(self._address(url)) for url in self.last_found["urls"]}
        except BuildError:
            return None

    def _note_names(self, known: dict[str, Any], found: dict[str, Any]) -> None:
        if found == NOTHING:
            return
        cache, key = self.services.cache, _lists_key(known)
        lists = [{kind: list(values) for kind, values in found.items()}]
        for record in (cache.store.record(key), cache.remote and cache.remote.record(key)):
            lists += [names for names in (record.data["lists"] if record else ()) if names not in lists]
        cache.save(Record(key, data={"lists": lists[:MOST_LISTS]}))


def _lists_key(known: dict[str, Any]) -> str:
    return digests.of_data(["found", known])
