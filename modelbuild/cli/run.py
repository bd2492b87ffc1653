"""`modelbuild run`: a model or a recipe's artifact on inputs of one's own."""

from __future__ import annotations

import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import np
from modelbuild.api.model import Tensors
from modelbuild.cli.subject import Runnable, runnable


@click.command()
@click.argument("what")
@click.argument(
    "inputs", metavar="INPUT...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)
)
@click.option("--target", help="For a recipe: the target to run. By default, the first that can be run here.")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="An .npz for the raw outputs, by name.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else.")
def command(
    what: str, inputs: tuple[Path, ...], target: str | None, output: Path | None, as_json: bool
) -> None:
    """Run a model's file, or a recipe's artifact, which is built first.

    INPUT is an image, a folder, a .npy or a .npz file. Arrays go by input name, in the shapes that
    `modelbuild inspect` shows.
    """
    paths = list(_files(inputs))
    if output and output.suffix.lower() != ".npz":
        raise BuildError(f"{output.name} should end in .npz.")
    if output and len(paths) > 1:
        raise BuildError(f"{output.name} holds the outputs of one input, and there are {len(paths)}.")
    subject = runnable(what, target)
    results: list[dict[str, Any]] = []
    for path in paths:
        outputs = subject.model.run(_read(path, subject))
        if output:
            _save(outputs, output)
        results.append({"input": str(path), "outputs": [_figures(*item) for item in outputs.items()]})
        if not as_json:
            click.echo(path)
            for entry in results[-1]["outputs"]:
                click.echo("  {name} {dtype}{shape}, from {min} to {max}".format(**entry))
    if as_json:
        click.echo(json.dumps({"results": results}, indent=2))


def _files(inputs: tuple[Path, ...]) -> Iterator[Path]:
    for path in inputs:
        inside = sorted(file for file in path.rglob("[!.]*") if file.is_file()) if path.is_dir() else [path]
        if not inside:
            raise BuildError(f"the folder {path} holds no files.")
        yield from inside


def _read(path: Path, subject: Runnable) -> Tensors:
    """Arrays of a quantized input's own type are taken as they are, and other values are quantized."""
    from dataclasses import replace

    from modelbuild.check.artifact import fed
    from modelbuild.check.verify import files

    model = subject.model
    real = [replace(port, dtype="float32") if port.name in model.grids else port for port in model.inputs]
    values = fed(model, files.read(path, real, subject.feeds).inputs)
    if model.grids and path.suffix.lower() in files.ARRAYS:
        loaded = np.load(path)
        stored = dict.fromkeys(values, loaded) if isinstance(loaded, np.ndarray) else loaded
        values = {
            name: stored[name].reshape(value.shape)
            if name in stored and stored[name].dtype == value.dtype
            else value
            for name, value in values.items()
        }
    return values


def _save(outputs: Tensors, path: Path) -> None:
    # Not np.savez, which takes names as keywords, and has some of its own.
    with zipfile.ZipFile(path, "w") as archive:
        for name, value in outputs.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, value)


def _figures(name: str, value: np.ndarray) -> dict[str, Any]:
    from modelbuild.api.description import plain

    low, high = (plain(pick(value).item()) if value.size else None for pick in (np.min, np.max))
    return {"name": name, "dtype": value.dtype.name, "shape": list(value.shape), "min": low, "max": high}
