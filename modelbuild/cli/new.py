"""`modelbuild new`: a first recipe for an existing model."""

import os
from pathlib import Path

import click

from modelbuild.errors import BuildError


@click.command()
@click.argument("name")
@click.option(
    "--from",
    "source",
    required=True,
    type=click.Path(exists=True, path_type=Path),
    help="An .onnx, a .tflite, a frozen .pb or the folder of a SavedModel.",
)
def command(name: str, source: Path) -> None:
    """Draft recipes/NAME.yaml for a model, with its real inputs and outputs.

    The draft builds as it is. It guesses no colour order, mean or std: those are left as comments.
    """
    from modelbuild.describe import draft
    from modelbuild.describe.formats.any import describe
    from modelbuild.graph import graphdef
    from modelbuild.recipe import names
    from modelbuild.store.layout import RECIPES

    names.check(name)
    recipes = Path(RECIPES)
    if not recipes.is_dir():
        raise BuildError(
            "there is no recipes/ here. Go to a project's root, or make one with `modelbuild init`."
        )
    for other in recipes.rglob("*"):
        if other.stem == name and other.suffix.lower() in (".yaml", ".yml"):
            raise BuildError(f"{other.as_posix()} is there already. Choose another name.")
    if source.suffix.lower() in (".pt", ".pth", ".ckpt", ".safetensors", ".py"):
        raise BuildError(
            f"a torch model records no inputs, so nothing can be drafted from {source.name}. "
            "Write a recipe with `source.torch` and `export.inputs`."
        )
    source = source.parent if source.name == graphdef.SAVED_MODEL else source
    text = draft.recipe(describe(source), Path(os.path.relpath(source, recipes)).as_posix())
    file = recipes / f"{name}.yaml"
    file.write_text(text, encoding="utf-8")
    click.echo(f"Wrote {file.as_posix()}. Read it, then run `doit build {name}`.")
