"""`modelbuild check`."""

import os
from collections.abc import Iterator

import click

from modelbuild.api.errors import BuildError, Key
from modelbuild.api.step import File
from modelbuild.cli.builds import results
from modelbuild.cli.completion import recipe_names
from modelbuild.engine.build.console import hanging, warning
from modelbuild.engine.build.settings import Settings
from modelbuild.engine.store.absent import no_file
from modelbuild.recipe.planner import Plan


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
                lines = [warning(planned.loaded.message(text, key)) for key, text in _doubts(planned.plan)]
            for line in filter(session.console.is_new, lines):
                session.console.print(line)
    if broken:
        raise click.ClickException(f"{broken} of {len(entries)} recipes cannot be built.")
    click.echo("1 recipe is valid." if len(entries) == 1 else f"{len(entries)} recipes are valid.")


def _doubts(plan: Plan) -> Iterator[tuple[Key, str]]:
    """A missing file is only a warning, since another task may make it."""
    yield from plan.warnings
    for step in plan.steps.values():
        files = [item for item in step.inputs.values() if isinstance(item, File)]
        code = (step.options.get("factory") or step.options.get("function") or "").rpartition(":")[0]
        if code.endswith(".py") and step.options.get("kind") != "hub":
            files.append(File(code, ("source", "torch", "python", "factory", "function")))
        yield from ((file.key, no_file(file.path)) for file in files if not os.path.exists(file.path))
