"""The last task of a recipe: gather what its steps made, describe it, and publish it as a whole."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from modelbuild.api.errors import BuildError
from modelbuild.api.step import Output
from modelbuild.cli.builds.recipe_build import RecipeBuild
from modelbuild.cli.builds.targets import published_name, target_entry
from modelbuild.cli.report import manifest, page
from modelbuild.engine.build import publish, state
from modelbuild.engine.build.action import Unavailable
from modelbuild.engine.store import digests, lockfile
from modelbuild.engine.store.layout import LOCK_FILE
from modelbuild.engine.store.records import object_path
from modelbuild.engine.store.watch import Watch

TASK = "publish"
FIGURES = ("inputs", "outputs", "cost")
"""What locks a target whose bytes vary, in their place."""


def deliver(build: RecipeBuild) -> dict[str, Any]:
    """Returns the manifest."""
    services = build.services
    steps = _available(build)
    with build.reporting(TASK, ()):
        start = time.perf_counter()
        described = describe(build, steps)
        if len(steps) == len(build.plan.steps):
            build.check_lock(lock_entry(described), whole=True)
        files = {file: artifact["sha256"] for file, artifact in described["artifacts"].items()}
        files[manifest.FILE] = services.store.add_bytes(manifest.encode(described))
        report = page.render(described, _pictures(build, steps))
        files[publish.REPORT] = services.store.add_bytes(report.encode(errors="replace"))
        store = services.store
        changed, outputs = publish.publish(
            build.name, files, store.folder, build.state.file.parent, store.digests, build.watch.stamps
        )
    _remember(build, files, outputs, is_whole=len(steps) == len(build.plan.steps))
    result = {
        "verb": f"wrote {publish.folder_of(build.name).as_posix()}/",
        "summary": ", ".join(files),
        "warnings": [build.loaded.message(text, key) for key, text in build.plan.warnings],
    }
    build.narrator.done(f"{build.name}:{TASK}", "cached" if changed else "fresh", "", start, result)
    return described


def describe(build: RecipeBuild, steps: list[str]) -> dict[str, Any]:
    while True:
        outcomes = {name: build.outcome(name) for name in steps}
        paths = _published(build, steps)
        # Getting a lost file runs its step again, and others may have to follow.
        if all(build.outcomes.get(name) is outcome for name, outcome in outcomes.items()):
            break
    left_out = [kind for kind, own in build.plan.targets.items() if not set(own.names) <= set(steps)]
    return manifest.make(
        build.name,
        build.loaded.recipe.plain(),
        lockfile.all_sources(outcome.sources for outcome in outcomes.values()),
        {tool: version for name in steps for tool, version in build.tools(name).items()},
        {file: {"sha256": path.name, "size": path.stat().st_size} for file, path in paths.items()},
        {name: outcome.record.data for name, outcome in outcomes.items()},
        {kind: target_entry(build, kind) for kind in build.plan.targets if kind not in left_out},
        [text for _, text in build.plan.warnings] + [f"the target {kind} is not built." for kind in left_out],
    )


def _pictures(build: RecipeBuild, steps: list[str]) -> dict[str, dict[str, Path]]:
    drawing = (name for name in steps if name.endswith(("predict", "-evaluate")))
    return {name: build.files(Output(name, ("*.jpg",))) for name in drawing}


def lock_entry(described: dict[str, Any]) -> lockfile.Entry:
    """The manifest and the report are left out: their figures may differ from one CPU to another."""
    recipe = _as_locked(described["recipe"])
    varying = {
        file: f"figures {digests.of_data([target[key] for key in FIGURES])[:12]}"
        for target in described.get("targets", {}).values()
        if target.get("reproducible") is False
        for file in target["files"]
    }
    return {
        "recipe": {
            key: digests.of_data(value)
            for key, value in recipe.items()
            if value and key not in ("description", "default", "format")
        },
        "sources": described["sources"],
        "tools": described["tools"],
        "artifacts": {file: artifact["sha256"] for file, artifact in described["artifacts"].items()}
        | varying,
    }


def _as_locked(recipe: dict[str, Any]) -> dict[str, Any]:
    """In the form that the digests of format 1 cover: with its order of keys, and its default exporter."""

    def ordered(section: dict[str, Any], *first: str) -> dict[str, Any]:
        return {key: section[key] for key in first if key in section} | section

    export = {key: value for key, value in recipe.get("export", {}).items() if value != {}}
    return recipe | {
        "export": export and ordered({"exporter": "torchscript"} | export, "opset", "exporter"),
        "targets": ordered(recipe.get("targets", {}), "onnx", "openvino", "myriad", "tflite"),
    }


def check_is_locked(build: RecipeBuild) -> None:
    if build.services.settings.locked and build.name not in build.services.locked:
        raise BuildError(f"{LOCK_FILE} does not have this recipe. Run `modelbuild lock {build.name}`.")


def _available(build: RecipeBuild) -> list[str]:
    """All the steps, but for those of a target that this machine cannot build."""
    unavailable = set()
    for name in build.plan.steps:
        try:
            build.outcome(name)
        except Unavailable:
            unavailable.add(name)
    kept = [
        name for own in build.plan.targets.values() if not unavailable & set(own.names) for name in own.names
    ]
    shared = ("reference", "decode", "predict", "evaluate-preprocess")
    kept += [name for name in shared if name in build.plan.steps]
    return build.plan.needed_by(kept) if unavailable else list(build.plan.steps)


def _published(build: RecipeBuild, steps: list[str]) -> dict[str, Path]:
    """Each artifact's name, and its place in the store."""
    paths: dict[str, Path] = {}
    owners = dict.fromkeys((manifest.FILE, publish.REPORT), "the build itself")
    for name in steps:
        step = build.plan.steps[name]
        for file, path in build.files(Output(name, step.publish)).items():
            file = published_name(file, build.name)
            for other, owner in owners.items():
                if f"{file}/".startswith(f"{other}/") or other.startswith(f"{file}/"):
                    both = f"{owner} and {name} both publish {min(file, other, key=len)}"
                    raise BuildError(f"{both}. Give each a recipe of its own.", step.key)
            paths[file], owners[file] = path, name
    return paths


def _remember(build: RecipeBuild, files: dict[str, str], outputs: Watch, is_whole: bool) -> None:
    services, inputs = build.services, Watch()
    for part in build.family():
        part.resolver.report(builds=True)
        inputs.include(part.watch)
        for digest in (
            digest for outcome in part.outcomes.values() for digest in outcome.record.files.values()
        ):
            path = str(services.store.folder / object_path(digest))
            inputs.stamps[path] = digests.stamp(path)
    context = state.context(services.settings)
    if services.cache.remote and services.cache.remote.has_failed:
        context["remote"] = None
    whole = {
        "context": context,
        "inputs": inputs.plain(),
        "outputs": outputs.plain(),
        "files": files,
        "tasks": [*build.plan.steps, TASK],
    }
    build.state.whole = whole if is_whole else None
    save_state(build)


def save_state(build: RecipeBuild) -> None:
    """With the digests of the recipe's own files, which the next build then need not read."""
    store = build.services.store
    stored = (
        store.folder / object_path(digest)
        for outcome in list(build.outcomes.values())
        for digest in outcome.record.files.values()
    )
    pinned = (
        store.folder / object_path(digest)
        for outcome in list(build.outcomes.values())
        for digest in outcome.sources.values()
    )
    published: Iterator[Path] = publish.folder_of(build.name).rglob("*")
    paths = [*build.watch.stamps, *map(str, (*stored, *pinned, *published))]
    build.state.digests = {path: store.digests.known[path] for path in paths if path in store.digests.known}
    build.state.write()
