"""`modelbuild run`: a model or a recipe's artifact on inputs of one's own."""

from __future__ import annotations

import contextlib
import json
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from modelbuild.api.errors import BuildError
from modelbuild.api.lazy import np
from modelbuild.api.model import Tensors
from modelbuild.check.artifact import fed
from modelbuild.check.tasks import drawing, photograph
from modelbuild.check.tasks.prediction import MIN_SCORE
from modelbuild.check.tasks.predictor import Predictor
from modelbuild.check.verify import files as sample_files
from modelbuild.cli import predictions
from modelbuild.cli.subject import Runnable, runnable

RAW = "{name} {dtype}{shape}, from {min} to {max}"
DEVICE = "{name}: {fps} frames a second, with the link. It differs from the emulator by {difference}."


@click.command()
@click.argument("what")
@click.argument(
    "inputs", metavar="INPUT...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)
)
@click.option("--target", help="For a recipe: the target to run. By default, the first that can be run here.")
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    help="An .npz for the raw outputs by name, a .png or .jpg for a drawing, or a folder for drawings.",
)
@click.option(
    "--min-score", type=click.FloatRange(0, 1), default=MIN_SCORE, show_default=True, help="For objects."
)
@click.option(
    "--device", type=click.Choice(["oak"]), help="Run a blob on a camera, and compare that with the emulator."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else.")
def command(
    what: str,
    inputs: tuple[Path, ...],
    target: str | None,
    output: Path | None,
    min_score: float,
    device: str | None,
    as_json: bool,
) -> None:
    """Run a model's file, or a recipe's artifact, which is built first.

    INPUT is an image, a folder, a .npy or a .npz file. Arrays go by input name, in the shapes that
    `modelbuild inspect` shows. With a `task`, an image gives predictions, in its own pixels.
    """
    files = _files(inputs)
    outputs = _outputs(files, output)
    subject = runnable(what, target or ("myriad" if device and not Path(what).is_file() else None))
    if (
        output
        and not _is_raw(output)
        and not ("task" in (subject.manifest or ()) and all(photograph.is_image(path) for path, _ in files))
    ):
        raise BuildError("drawing needs images, and a recipe with a `task`. An .npz takes the raw outputs.")
    report: dict[str, Any] = {"results": []}
    with _camera(subject) if device else contextlib.nullcontext() as camera:
        subject = replace(subject, model=camera or subject.model)
        for path, result, lines in _results(subject, [path for path, _ in files], outputs, min_score):
            report["results"].append({"input": str(path), **result})
            if not as_json:
                click.echo("\n  ".join([str(path), *lines]))
        if camera:
            report["device"] = camera.findings()
    if as_json:
        click.echo(json.dumps(report, indent=2))
    elif device:
        click.echo(DEVICE.format(**report["device"]))
    if device and not report["device"]["agrees"]:
        raise BuildError("the device does not agree with the emulator. Try `hardware_acceleration: false`.")


def _camera(subject: Runnable) -> contextlib.AbstractContextManager[Any]:
    from modelbuild.targets.myriad.device import oak

    return oak(subject.model)


def _results(
    subject: Runnable, paths: list[Path], outputs: dict[Path, Path], min_score: float
) -> Iterator[tuple[Path, dict[str, Any], list[str]]]:
    """Each input, its result, and that as lines of text."""
    places = [(path, path.absolute()) for path in paths]
    has_images = any(map(sample_files.is_image, paths))
    predicts = has_images and "task" in (subject.manifest or ())
    with predictions.predictor_of(subject) if predicts else contextlib.nullcontext() as predictor:
        for path, place in places:
            if predictor and sample_files.is_image(place):
                result = _predict(predictor, subject, place, outputs.get(path), min_score)
                yield path, result, list(predictions.lines(result, min_score))
            else:
                result = _raw(subject, place, outputs.get(path))
                yield path, result, [RAW.format(**one) for one in result["outputs"]]


def _files(inputs: tuple[Path, ...]) -> list[tuple[Path, Path]]:
    """Each file, and its path from the folder that was named. Of a folder, only images and arrays count."""
    files = []
    for path in inputs:
        inside = [
            file
            for file in (sorted(path.rglob("[!.]*")) if path.is_dir() else ())
            if file.is_file() and (photograph.is_image(file) or file.suffix.lower() in sample_files.ARRAYS)
        ]
        if path.is_dir() and not inside:
            raise BuildError(f"the folder {path} holds no images, and no .npy or .npz files.")
        files += [(file, file.relative_to(path)) for file in inside] or [(path, Path(path.name))]
    return files


def _is_raw(output: Path) -> bool:
    return output.suffix.lower() == ".npz"


def _outputs(files: list[tuple[Path, Path]], output: Path | None) -> dict[Path, Path]:
    """Where each input's result goes."""
    if output is None:
        return {}
    if output.is_dir() or not output.suffix:
        outputs = {file: output.absolute() / name for file, name in files}
    elif not _is_raw(output) and not photograph.is_image(output):
        raise BuildError(f"{output.name} should end in .npz, .png or .jpg, or be a folder.")
    elif len(files) > 1:
        advice = "" if _is_raw(output) else " Give a folder."
        raise BuildError(f"{output.name} holds the outputs of one input, and there are {len(files)}.{advice}")
    else:
        outputs = {files[0][0]: output.absolute()}
    taken = {file.resolve() for file, _ in files}
    for file in outputs.values():
        if file.resolve() in taken:
            raise BuildError(f"{file} would overwrite an input, or another input's result. Change -o.")
        taken.add(file.resolve())
    return outputs


def _predict(
    predictor: Predictor, subject: Runnable, path: Path, output: Path | None, min_score: float
) -> dict[str, Any]:
    image, names = photograph.read(path), predictor.task["classes"]
    fitted = predictor.fit(image)
    found = predictor.read(predictor.run(fitted.inputs), fitted, min_score)
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        if _is_raw(output):
            _save(subject.model.run(fed(subject.model, fitted.inputs)), output)
        else:
            drawing.draw(image, found, names).save(output, quality=90)
    return drawing.entries(found, names)


def _raw(subject: Runnable, path: Path, output: Path | None) -> dict[str, Any]:
    outputs = subject.model.run(_read(path, subject))
    if output:
        _save(outputs, output)
    return {"outputs": [_figures(*item) for item in outputs.items()]}


def _read(path: Path, subject: Runnable) -> Tensors:
    """Arrays of a quantized input's own type are taken as they are, and other values are quantized."""
    model = subject.model
    real = [replace(port, dtype="float32") if port.name in model.grids else port for port in model.inputs]
    values = fed(model, sample_files.read(path, real, subject.feeds).inputs)
    if model.grids and path.suffix.lower() in sample_files.ARRAYS:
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
