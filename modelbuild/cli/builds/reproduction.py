"""Building recipes a second time, in an empty store, to see whether the same bytes come out."""

import sys
from dataclasses import replace
from typing import Any

from modelbuild.api.errors import BuildError, listed
from modelbuild.cli.builds import delivery, results
from modelbuild.cli.builds.recipe_build import RecipeBuild
from modelbuild.cli.builds.session import Session
from modelbuild.cli.report import manifest
from modelbuild.engine.build import publish
from modelbuild.engine.store import lockfile
from modelbuild.engine.store.layout import LOCK_FILE
from modelbuild.recipe.catalog import Entry


def reproduce(session: Session, entries: list[Entry]) -> dict[str, str | None]:
    """For each recipe, the first difference. The project's artifacts stay as they are."""
    verdicts: dict[str, str | None] = {}
    settings = replace(session.settings, rebuild=True, remote=None)
    with session.services.store.scratch() as folder, Session(settings, sys.stdout, folder) as again:
        again.services.downloads = session.services.downloads
        again.services.repositories = session.services.repositories
        for entry in entries:
            first, second = _built(session, entry), _built(again, entry)
            verdicts[entry.name] = _difference(first, second) if first and second else "it cannot be built."
    return verdicts


def varying(build: RecipeBuild) -> list[str]:
    """The targets whose compilers write other bytes each time."""
    return [kind for kind, target in build.plan.targets.items() if not target.artifact.reproducible]


def _built(session: Session, entry: Entry) -> RecipeBuild | None:
    if build := session.start(entry):
        results.run_steps(build)
    return build if build and build.outcomes.keys() == build.plan.steps.keys() else None


def _difference(first: RecipeBuild, second: RecipeBuild) -> str | None:
    by_figures = {first.plan.targets[kind].artifact.step for kind in varying(first)}
    for name in first.plan.steps:
        before, now = first.outcome(name).record, second.outcome(name).record
        files = [file for file in before.files | now.files if before.files.get(file) != now.files.get(file)]
        if name in by_figures:
            files = []
        if files or before.data != now.data:
            return f"the first step that differs is {name}, in {listed(files) or 'its figures'}."
    described = delivery.describe(second, list(second.plan.steps))
    now_locked = delivery.lock_entry(described)
    for origin, kept in _records_of(first).items():
        same_inputs = all(kept[section] == now_locked[section] for section in ("recipe", "sources"))
        if same_inputs and kept["artifacts"] != now_locked["artifacts"]:
            return "\n  ".join(
                [f"two builds agree, but {origin} has other bytes.", *lockfile.drift(kept, now_locked, True)]
            )
    return None


def _records_of(build: RecipeBuild) -> dict[str, Any]:
    """What earlier builds have left in writing, perhaps on another machine."""
    records = {LOCK_FILE: build.services.locked.get(build.name)}
    if (file := publish.folder_of(build.name) / manifest.FILE).exists():
        try:
            records[file.as_posix()] = delivery.lock_entry(manifest.read(file))
        except KeyError:
            raise BuildError(f"{file} is damaged.") from None
    return {origin: entry for origin, entry in records.items() if entry}
