"""The argument of `inspect`, `view` and `run`: a model's file, or a recipe's name."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import click

from modelbuild.api.errors import BuildError, closest
from modelbuild.api.model import Model, Verified
from modelbuild.cli.report import manifest as manifests


def arguments(command: Callable[..., Any]) -> Callable[..., Any]:
    step = click.option(
        "--step",
        type=click.Choice(["export", "surgery", "preprocess"]),
        help="For a recipe: its graph after this step. Default: surgery.",
    )
    return click.argument("subject", metavar="FILE|RECIPE", type=click.Path())(step(command))


def path_of(subject: str, step: str | None) -> Path:
    """A recipe is built as far as `step`."""
    from modelbuild.graph import files

    if name := _recipe_name(subject):
        return _graph(name, step or "surgery") / files.MODEL
    if step:
        raise BuildError(f"--step is for a recipe, and {subject} is a file.")
    return Path(subject)


@dataclass(frozen=True)
class Runnable:
    model: Model
    manifest: dict[str, Any] | None = None
    """With `target`, for a recipe's artifact."""
    target: str | None = None
    is_recipe: bool = False
    """Whether it was built just now, and so the manifest is the project's own."""

    @property
    def feeds(self) -> dict[str, dict[str, Any]]:
        """Each input's colour and layout, where a recipe says them."""
        ports = self.manifest["targets"][self.target]["inputs"] if self.manifest else ()
        return {port["name"]: port for port in ports}


def runnable(subject: str, target: str | None) -> Runnable:
    """A file, a folder of artifacts, or the artifact of a recipe, which is built first."""
    from modelbuild.check.models import open_model
    from modelbuild.cli.builds.results import built

    path, plan = Path(subject), None
    if (path / manifests.FILE).is_file():
        name, manifest, folder = subject, manifests.read(path / manifests.FILE), path
    elif name := _recipe_name(subject) or "":
        with redirect_stdout(sys.stderr):
            plan, manifest, folder = built(name)
    elif target:
        raise BuildError(f"--target is for a recipe, and {subject} is a file.")
    else:
        return Runnable(open_model(path), *published(path))
    targets = manifest.get("targets", {})
    if not targets or (target and target not in targets):
        raise BuildError(f"{name} has no target {target or 'to run'}. {closest(target or '', targets)}")
    target = target or min(targets, key=lambda kind: get_args(Verified).index(targets[kind]["verified"]))
    file = folder / targets[target]["files"][0]
    model = plan.targets[target].artifact.model(file) if plan else open_model(file)
    return Runnable(model, manifest, target, is_recipe=bool(plan))


def published(path: Path) -> tuple[dict[str, Any] | None, str | None]:
    """The manifest beside a file, and its target, if the file is the very one that it describes."""
    from modelbuild.engine.store.digests import of_file

    try:
        manifest = manifests.read(path.with_name(manifests.FILE))
        kinds = [kind for kind, target in manifest["targets"].items() if path.name in target["files"]]
        if kinds and manifest["artifacts"][path.name]["sha256"] == of_file(path):
            return manifest, kinds[0]
    except (OSError, BuildError, KeyError):
        pass
    return None, None


def _recipe_name(subject: str) -> str | None:
    """None for a model's file, which wins over a recipe of the same name."""
    from modelbuild.check.models import SAVED_MODEL, formats

    path = Path(subject)
    if path.suffix.lower() in (".yaml", ".yml"):
        return path.stem
    if path.is_file() or (path / SAVED_MODEL).is_file():
        return None
    if path.name == subject and "." not in subject:
        return subject
    has_suffix = subject.lower().endswith(tuple(formats()))
    if path.is_dir() and has_suffix:
        return None
    if path.name != subject or has_suffix:
        raise BuildError(
            f"{subject} is a folder. Name a model in it." if path.is_dir() else f"there is no file {subject}."
        )
    return subject


def _graph(name: str, step: str) -> Path:
    from modelbuild.cli.builds.results import graph_of, recipe_of

    # Standard output is for the description alone.
    with redirect_stdout(sys.stderr):
        has_surgery = bool(recipe_of(name).surgery)
        try:
            return graph_of(name, step)
        except BuildError as error:
            if step == "export" or not has_surgery:
                raise
            raise BuildError(f"{error} `--step export` gives the graph before surgery.") from None
