"""`modelbuild new`: a first recipe for an existing model."""

import os
from pathlib import Path

import click

from modelbuild.api.errors import BuildError


@click.command()
@click.argument("name")
@click.option(
    "--from",
    "source",
    required=True,
    type=click.Path(),
    help="An .onnx, a Model Zoo .tar.gz, a .tflite, a frozen .pb, the folder of a SavedModel, "
    "a Keras file, an IR's .xml, a TorchScript file, an Ultralytics best.pt, timm:NAME or hf://OWNER/NAME.",
)
def command(name: str, source: str) -> None:
    """Draft recipes/NAME.yaml for a model, with its real inputs and outputs.

    The draft builds as it is. It guesses no colour order, mean or std: those are left as comments.
    """
    from modelbuild.cli.describe import pretrained
    from modelbuild.engine.store import layout
    from modelbuild.recipe import names

    names.check(name)
    root = layout.project_root()
    recipes = root / layout.RECIPES
    for other in recipes.rglob("*"):
        if other.stem == name and other.suffix.lower() in (".yaml", ".yml"):
            raise BuildError(f"{other.relative_to(root).as_posix()} is there already. Choose another name.")
    text = pretrained.recipe(source, recipes) or _from_graph(Path(source), recipes)
    file = recipes / f"{name}.yaml"
    recipes.mkdir(exist_ok=True)
    file.write_text(text, encoding="utf-8")
    click.echo(f"Wrote {file.relative_to(root).as_posix()}. Read it, then run `doit build {name}`.")


def _from_graph(source: Path, recipes: Path) -> str:
    from modelbuild.check.models import SAVED_MODEL, open_model
    from modelbuild.cli.describe import draft
    from modelbuild.graph import file_kinds
    from modelbuild.sources.torch import torchscript

    if not source.exists():
        raise click.BadParameter(
            f"Path '{source}' does not exist. A hub's model is timm:NAME or hf://OWNER/NAME.",
            param_hint="'--from'",
        )
    source = source.parent if source.name == SAVED_MODEL else source
    path, kind = Path(os.path.relpath(source, recipes)).as_posix(), file_kinds.identify(source)
    if kind == file_kinds.TORCHSCRIPT:
        return draft.recipe(torchscript.describe(source), path)
    if kind == file_kinds.CHECKPOINT or source.suffix.lower() == ".py":
        raise BuildError(
            f"a torch model records no inputs, so nothing can be drafted from {source.name}. "
            "Write a recipe with `source.torch` and `export.inputs`, such as:\n"
            "source: {torch: {factory: ../model.py:Net, weights: ../best.pt}}\n"
            "export: {inputs: {image: {shape: [1, 3, 224, 224]}}}\n"
            "targets: {onnx: {}}"
        )
    return draft.recipe(open_model(source).describe(), path)
