"""`modelbuild reproduce`."""

import click

from modelbuild.cli.builds import reproduction, results
from modelbuild.cli.completion import recipe_names
from modelbuild.engine.build.settings import Settings


@click.command("reproduce")
@click.argument("names", metavar="[NAME]...", nargs=-1, shell_complete=recipe_names)
def command(names: tuple[str, ...]) -> None:
    """Rebuild from nothing but the downloads, and compare the bytes with those of the earlier build."""
    with results.project_session(Settings(keep_going=True)) as session:
        verdicts = reproduction.reproduce(session, session.catalog.select(names))
    for name, difference in verdicts.items():
        click.echo(f"{name}: {difference or 'reproduced, byte for byte.'}")
    if any(verdicts.values()):
        raise SystemExit(1)
