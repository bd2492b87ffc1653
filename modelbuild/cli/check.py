"""`modelbuild check`."""

import click

from modelbuild.build import results
from modelbuild.build.console import hanging, warning
from modelbuild.build.settings import Settings
from modelbuild.cli.completion import recipe_names
from modelbuild.errors import BuildError


@click.command("check")
@click.argument("names", metavar="[NAME]...", nargs=-1, shell_complete=recipe_names)
def command(names: tuple[str, ...]) -> None:
    """Validate recipes without building them; with no name, all of them."""
    with results.project_session(Settings()) as session:
        entries = session.catalog.select(names) if names else session.catalog.all()
        broken = 0
        for entry in entries:
            try:
                planned = session.planner(entry)
            except BuildError as error:
                broken += 1
                lines = [hanging(str(error))]
            else:
                lines = [warning(planned.loaded.message(text, key)) for key, text in planned.plan.warnings]
            for line in filter(session.console.is_new, lines):
                session.console.print(line)
    if broken:
        raise click.ClickException(f"{broken} of {len(entries)} recipes cannot be built.")
    click.echo("1 recipe is valid." if len(entries) == 1 else f"{len(entries)} recipes are valid.")
