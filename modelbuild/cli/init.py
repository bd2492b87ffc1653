"""`modelbuild init`."""

from pathlib import Path

import click

from modelbuild.cli import scaffold, schema


@click.command("init")
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--example", type=click.Choice(list(scaffold.examples())), help="Start with one of our recipes."
)
@click.option("--ci", type=click.Choice(list(scaffold.PIPELINES)), help="Add a pipeline for this service.")
def command(folder: Path, example: str | None, ci: str | None) -> None:
    """Make DIR a project. Files that are there already are kept."""
    scaffold.create(folder)
    scaffold.write_schema(folder, schema.text())
    if example:
        scaffold.add_example(folder, example)
    if ci:
        file = scaffold.add_pipeline(folder, ci)
        click.echo(f"Wrote {file}. It installs requirements.txt, and builds with --locked:")
        click.echo("  pip freeze > requirements.txt && modelbuild lock")
        click.echo("Commit both files. Edit any line of requirements.txt that names a file of this machine.")
    else:
        there = "" if folder.resolve() == Path.cwd() else f"in {folder}, "
        if example:
            following = f"run `doit build {example}`"
        else:
            following = "write recipes/NAME.yaml, or draft it with `modelbuild new NAME --from MODEL.onnx`"
        click.echo(f"The project is ready. Next, {there}{following}.")
