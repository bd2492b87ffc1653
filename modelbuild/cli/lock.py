"""`modelbuild lock`."""

import click

from modelbuild.api.errors import listed
from modelbuild.cli.builds import delivery, results
from modelbuild.cli.completion import recipe_names
from modelbuild.engine.build import publish
from modelbuild.engine.build.settings import Settings
from modelbuild.engine.store import lockfile
from modelbuild.engine.store.layout import LOCK_FILE


@click.command("lock")
@click.argument("names", metavar="[NAME]...", nargs=-1, shell_complete=recipe_names)
@click.option("--update", is_flag=True, help="Look up hub branches and unpinned URLs again.")
def command(names: tuple[str, ...], update: bool) -> None:
    """Build, and write modelbuild.lock.

    With no name, it covers the default recipes, and the others that are locked or built already.
    """
    with results.project_session(Settings(update=update, keep_going=True)) as session:
        before = lockfile.read()
        everything = session.catalog.all()
        usual = [
            entry
            for entry in everything
            if entry.default or entry.name in before or publish.folder_of(entry.name).exists()
        ]
        entries = {entry.name: before[entry.name] for entry in everything if entry.name in before}
        for entry in session.catalog.select(names) if names else usual:
            if manifest := results.manifest_of(session, entry):
                entries[entry.name] = delivery.lock_entry(manifest)
        if session.has_failed:
            raise click.ClickException(f"the build failed, so {LOCK_FILE} is left as it was.")
        lockfile.write(entries)
    changed = sorted(name for name in entries | before if entries.get(name) != before.get(name))
    click.echo(f"{LOCK_FILE}: {f'changed {listed(changed)}' if changed else 'no change'}.")
    if left_out := [entry.name for entry in everything if entry.name not in entries]:
        click.echo(f"Not locked until they are named: {listed(left_out)}.")
