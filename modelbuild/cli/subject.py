"""The argument of `inspect` and `view`: a model's file, or a recipe's name."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from modelbuild.api.errors import BuildError


def arguments(command: Callable[..., Any]) -> Callable[..., Any]:
    step = click.option(
        "--step",
        type=click.Choice(["export", "surgery", "preprocess"]),
        help="For a recipe: its graph after this step. Default: surgery.",
    )
    return click.argument("subject", metavar="FILE|RECIPE", type=click.Path())(step(command))


def path_of(subject: str, step: str | None) -> Path:
    """A file wins over a recipe of the same name. A recipe is built as far as `step`."""
    from modelbuild.check.models import SAVED_MODEL, formats
    from modelbuild.graph import files

    path = Path(subject)
    is_recipe_file = path.suffix.lower() in (".yaml", ".yml")
    if not is_recipe_file and (path.is_file() or (path / SAVED_MODEL).is_file()):
        if step:
            raise BuildError(f"--step is for a recipe, and {subject} is a file.")
        return path
    if not is_recipe_file and (path.name != subject or subject.lower().endswith(tuple(formats()))):
        raise BuildError(
            f"{subject} is a folder. Name a model in it." if path.is_dir() else f"there is no file {subject}."
        )
    return _graph(path.stem if is_recipe_file else subject, step or "surgery") / files.MODEL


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
