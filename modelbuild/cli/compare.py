"""`modelbuild compare`: what changed from one build to another."""

import json
from pathlib import Path

import click

from modelbuild.api.errors import BuildError
from modelbuild.cli.report import changes, manifest


@click.command()
@click.argument("old", type=click.Path(exists=True, path_type=Path))
@click.argument("new", type=click.Path(exists=True, path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--markdown", is_flag=True, help="Print Markdown, for a pull request.")
def command(old: Path, new: Path, as_json: bool, markdown: bool) -> None:
    """Show what changed between two builds: interface, classes, accuracy, size and cost.

    OLD and NEW are folders of artifacts, or their manifests.
    """
    if as_json and markdown:
        raise click.UsageError("give --json or --markdown, not both.")
    paths = [path / manifest.FILE if path.is_dir() else path for path in (old, new)]
    for path in paths:
        if not path.is_file():
            raise BuildError(f"{path.parent} has no {manifest.FILE}. Name a folder such as artifacts/NAME.")
    try:
        found = changes.between(*map(manifest.read, paths))
    except (KeyError, TypeError, AttributeError):
        raise BuildError(f"{paths[0]} and {paths[1]} are not both manifests of builds.") from None
    click.echo(json.dumps(found, indent=2) if as_json else changes.text(found, markdown))
