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
        varying = {
            name: reproduction.varying(session.builds[name]) for name in verdicts if name in session.builds
        }
    for name, difference in verdicts.items():
        but = "".join(
            f", but for {kind}, whose bytes vary and whose figures agree" for kind in varying.get(name, ())
        )
        click.echo(f"{name}: {difference or f'reproduced, byte for byte{but}.'}")
    if any(verdicts.values()):
        raise SystemExit(1)
